"""Run a kernel's tasks on XLA's own thread pool, in LLVM IR.

Threads claim tasks from an atomic counter, and the calling thread works too. It waits only for
tasks that were claimed, never for a helper to start, so a busy pool cannot block it. A helper may
therefore start after the call has returned: the job lives on the heap, and its last user frees it.

A kernel defines `@main(frame)`, where the call starts, and `@task(frame, i)`, which
`@in_parallel(frame, tasks, threads)` calls for each i on at most that many threads.
"""

from nearhop.kernels.backends.ffi import API, FRAME

# Without these, LLVM splits 512-bit vectors in two on some processors, and spills them unaligned.
ATTRIBUTES = (
    'nounwind alignstack(64) "stackrealign" '
    '"prefer-vector-width"="512" "min-legal-vector-width"="512"'
)

_SHARES_PER_THREAD = 4
"""A thread claims a quarter of its share of the tasks that are left. Neighbouring tasks read the
same rows, so long runs find them in one core's cache; the short last ones even out the load."""

RUNTIME = f"""
%Job = type {{ i64, i64, i64, i64, ptr, i64 }} ; next task, tasks done, users, tasks, frame, shares
%Args = type {{ i64, ptr, ptr, ptr, ptr }}
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare i32 @sched_yield()

define internal ptr @execute(ptr %frame) {{
  call void @main(ptr %frame)
  ret ptr null
}}

define internal void @work(ptr %job) {{
  %done = getelementptr %Job, ptr %job, i32 0, i32 1
  %at.tasks = getelementptr %Job, ptr %job, i32 0, i32 3
  %at.frame = getelementptr %Job, ptr %job, i32 0, i32 4
  %at.shares = getelementptr %Job, ptr %job, i32 0, i32 5
  %tasks = load i64, ptr %at.tasks
  %frame = load ptr, ptr %at.frame
  %shares = load i64, ptr %at.shares
  br label %claim
claim:
  %taken = load atomic i64, ptr %job monotonic, align 8
  %left = call i64 @llvm.usub.sat.i64(i64 %tasks, i64 %taken)
  %share = udiv i64 %left, %shares
  %size = add i64 %share, 1
  %first = atomicrmw add ptr %job, i64 %size monotonic
  %past = add i64 %first, %size
  %stop = call i64 @llvm.umin.i64(i64 %past, i64 %tasks)
  %claimed = icmp ult i64 %first, %tasks
  br i1 %claimed, label %run, label %end
run:
  %task = phi i64 [ %first, %claim ], [ %next, %run ]
  call void @task(ptr %frame, i64 %task)
  %before = atomicrmw add ptr %done, i64 1 release
  %next = add i64 %task, 1
  %more = icmp ult i64 %next, %stop
  br i1 %more, label %run, label %claim
end:
  ret void
}}

define internal void @leave(ptr %job) {{
  %users = getelementptr %Job, ptr %job, i32 0, i32 2
  %before = atomicrmw sub ptr %users, i64 1 acq_rel
  %last = icmp eq i64 %before, 1
  br i1 %last, label %free, label %end
free:
  call void @free(ptr %job)
  br label %end
end:
  ret void
}}

define internal void @help(ptr %job) {{
  call void @work(ptr %job)
  call void @leave(ptr %job)
  ret void
}}

; Call the API's function at `offset` on {{size, no extension, context, first, second}}.
define internal i1 @ask(ptr %frame, i64 %offset, ptr %first, ptr %second) {{
  %args = alloca %Args
  %at.api = getelementptr i8, ptr %frame, i64 {FRAME["api"]}
  %at.context = getelementptr i8, ptr %frame, i64 {FRAME["ctx"]}
  %api = load ptr, ptr %at.api
  %context = load ptr, ptr %at.context
  %a = insertvalue %Args {{ i64 40, ptr null, ptr null, ptr null, ptr null }}, ptr %context, 2
  %b = insertvalue %Args %a, ptr %first, 3
  %c = insertvalue %Args %b, ptr %second, 4
  store %Args %c, ptr %args
  %at.function = getelementptr i8, ptr %api, i64 %offset
  %function = load ptr, ptr %at.function
  %error = call ptr %function(ptr %args)
  %fine = icmp eq ptr %error, null
  br i1 %fine, label %end, label %discard
discard:
  %at.error = getelementptr i8, ptr %args, i64 16
  store ptr %error, ptr %at.error
  %at.destroy = getelementptr i8, ptr %api, i64 {API["XLA_FFI_Error_Destroy"]}
  %destroy = load ptr, ptr %at.destroy
  call void %destroy(ptr %args)
  br label %end
end:
  ret i1 %fine
}}

define internal void @in_parallel(ptr %frame, i64 %tasks, i64 %wanted) {{
start:
  %pool = alloca i64
  store i64 1, ptr %pool
  %job = call ptr @calloc(i64 1, i64 48)
  %done = getelementptr %Job, ptr %job, i32 0, i32 1
  %users = getelementptr %Job, ptr %job, i32 0, i32 2
  %at.tasks = getelementptr %Job, ptr %job, i32 0, i32 3
  %at.frame = getelementptr %Job, ptr %job, i32 0, i32 4
  store i64 1, ptr %users
  store i64 %tasks, ptr %at.tasks
  store ptr %frame, ptr %at.frame
  %asked = call i1 @ask(ptr %frame, i64 {API["XLA_FFI_ThreadPool_NumThreads"]}, ptr %pool, ptr null)
  %size = load i64, ptr %pool
  %threads = call i64 @llvm.umin.i64(i64 %size, i64 %wanted)
  %some = call i64 @llvm.umax.i64(i64 %threads, i64 1)
  %shares = mul i64 %some, {_SHARES_PER_THREAD}
  %at.shares = getelementptr %Job, ptr %job, i32 0, i32 5
  store i64 %shares, ptr %at.shares
  br label %recruit
recruit:
  %working = phi i64 [ 1, %start ], [ %more, %schedule ]
  %enough = icmp uge i64 %working, %threads
  br i1 %enough, label %run, label %schedule
schedule:
  %before = atomicrmw add ptr %users, i64 1 monotonic
  %more = add i64 %working, 1
  %taken = call i1 @ask(ptr %frame, i64 {API["XLA_FFI_ThreadPool_Schedule"]}, ptr @help, ptr %job)
  br i1 %taken, label %recruit, label %refused
refused:
  call void @leave(ptr %job)
  br label %run
run:
  call void @work(ptr %job)
  br label %wait
wait:
  %count = load atomic i64, ptr %done acquire, align 8
  %finished = icmp eq i64 %count, %tasks
  br i1 %finished, label %end, label %yield
yield:
  %ignored = call i32 @sched_yield()
  br label %wait
end:
  call void @leave(ptr %job)
  ret void
}}"""
