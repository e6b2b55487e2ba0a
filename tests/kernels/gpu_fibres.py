"""A warp's 32 threads as fibres, and the GPU's intrinsics for them, in LLVM IR."""

import ctypes

FAULTS = (
    None,
    "an access is out of bounds",
    "an access is misaligned",
    "a shuffle's threads do not agree on who takes part",
    "threads wait at a shuffle for one that never comes",
)
STACK, _CONTEXT = 2**20, 8192


class Launch(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_void_p) for name in ("entry", "parameters", "readable", "writable")),
        *((name, ctypes.c_void_p) for name in ("stacks", "warps")),
        *((name, ctypes.c_int32) for name in ("count", "blocks", "block_size", "fault")),
    ]


# A fibre starts through ucontext and then switches with _longjmp, which makes no system call.
# Number 32 is the caller.
RUNTIME = f"""
%Launch = type {{ ptr, ptr, ptr, ptr, ptr, ptr, i32, i32, i32, i32 }}
@launch = internal global %Launch zeroinitializer
@jumps = internal global [33 x [64 x i64]] zeroinitializer, align 16
@contexts = internal global [32 x [{_CONTEXT} x i8]] zeroinitializer, align 16
@offers = internal global [32 x [4 x i32]] zeroinitializer ; members, value, source, result
@lane = internal global i32 0
@warp = internal global i32 0
@waiting = internal global i32 0
@running = internal global i32 0
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn
declare i32 @getcontext(ptr) returns_twice
declare void @makecontext(ptr, ptr, i32, ...)
declare i32 @setcontext(ptr)
declare i32 @llvm.cttz.i32(i32, i1)

define internal void @switch(i32 %from, i32 %to) noinline {{
  %own = getelementptr [64 x i64], ptr @jumps, i32 %from
  %back = call i32 @_setjmp(ptr %own) returns_twice
  %first = icmp eq i32 %back, 0
  br i1 %first, label %leave, label %end
leave:
  store i32 %to, ptr @lane
  %other = getelementptr [64 x i64], ptr @jumps, i32 %to
  call void @_longjmp(ptr %other, i32 1)
  unreachable
end:
  ret void
}}

define internal void @require(i1 %fine, i32 %fault) {{
  br i1 %fine, label %end, label %stop
stop:
  store i32 %fault, ptr getelementptr (%Launch, ptr @launch, i32 0, i32 9)
  call void @switch(i32 0, i32 32)
  unreachable
end:
  ret void
}}

; Go on with the lowest thread that can run or, once all have ended, with the caller.
define internal void @pass() {{
  %me = load i32, ptr @lane
  %running = load i32, ptr @running
  %waiting = load i32, ptr @waiting
  %ready = xor i32 %running, %waiting
  %some = icmp ne i32 %ready, 0
  %over = icmp eq i32 %running, 0
  %fine = or i1 %some, %over
  call void @require(i1 %fine, i32 4)
  %next = call i32 @llvm.cttz.i32(i32 %ready, i1 false)
  call void @switch(i32 %me, i32 %next)
  ret void
}}

define internal void @fibre() {{
  %me = load i32, ptr @lane
  call void @switch(i32 %me, i32 32)
  br label %again
again:
  %entry = load ptr, ptr @launch
  %parameters = load ptr, ptr getelementptr (%Launch, ptr @launch, i32 0, i32 1)
  call void %entry(ptr %parameters)
  %bit = shl i32 1, %me
  %before = load i32, ptr @running
  %after = xor i32 %before, %bit
  store i32 %after, ptr @running
  call void @pass()
  br label %again
}}

define internal void @start(i32 %lane) noinline {{
  %context = getelementptr [{_CONTEXT} x i8], ptr @contexts, i32 %lane
  %got = call i32 @getcontext(ptr %context) returns_twice
  %stacks = load ptr, ptr getelementptr (%Launch, ptr @launch, i32 0, i32 4)
  %stack = getelementptr [{STACK} x i8], ptr %stacks, i32 %lane
  %at.stack = getelementptr i8, ptr %context, i32 16
  store ptr %stack, ptr %at.stack
  %at.size = getelementptr i8, ptr %context, i32 32
  store i64 {STACK}, ptr %at.size
  call void (ptr, ptr, i32, ...) @makecontext(ptr %context, ptr @fibre, i32 0)
  store i32 %lane, ptr @lane
  %back = call i32 @_setjmp(ptr getelementptr ([64 x i64], ptr @jumps, i32 32)) returns_twice
  %first = icmp eq i32 %back, 0
  br i1 %first, label %leave, label %end
leave:
  %never = call i32 @setcontext(ptr %context)
  unreachable
end:
  ret void
}}

define i32 @emulated.run(ptr %launch) {{
begin:
  %copy = load %Launch, ptr %launch
  store %Launch %copy, ptr @launch
  %warps = extractvalue %Launch %copy, 5
  %count = extractvalue %Launch %copy, 6
  br label %make
make:
  %lane = phi i32 [ 0, %begin ], [ %next.lane, %make ]
  call void @start(i32 %lane)
  %next.lane = add i32 %lane, 1
  %made = icmp eq i32 %next.lane, 32
  br i1 %made, label %run, label %make
run:
  %i = phi i32 [ 0, %make ], [ %next, %run ]
  %at.warp = getelementptr i32, ptr %warps, i32 %i
  %warp = load i32, ptr %at.warp
  store i32 %warp, ptr @warp
  store i32 -1, ptr @running
  store i32 0, ptr @waiting
  call void @switch(i32 32, i32 0)
  %fault = load i32, ptr getelementptr (%Launch, ptr @launch, i32 0, i32 9)
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %count
  %fine = icmp eq i32 %fault, 0
  %go = and i1 %more, %fine
  br i1 %go, label %run, label %end
end:
  ret i32 %fault
}}

define internal i32 @place() {{
  %warp = load i32, ptr @warp
  %lane = load i32, ptr @lane
  %first = mul i32 %warp, 32
  %place = add i32 %first, %lane
  ret i32 %place
}}

define i32 @emulated.read.ptx.sreg.tid.x() {{
  %place = call i32 @place()
  %size = load i32, ptr getelementptr (%Launch, ptr @launch, i32 0, i32 8)
  %thread = urem i32 %place, %size
  ret i32 %thread
}}

define i32 @emulated.read.ptx.sreg.ctaid.x() {{
  %place = call i32 @place()
  %size = load i32, ptr getelementptr (%Launch, ptr @launch, i32 0, i32 8)
  %block = udiv i32 %place, %size
  ret i32 %block
}}

define i32 @emulated.read.ptx.sreg.nctaid.x() {{
  %blocks = load i32, ptr getelementptr (%Launch, ptr @launch, i32 0, i32 7)
  ret i32 %blocks
}}

define i32 @emulated.shfl.sync.idx.i32(i32 %members, i32 %value, i32 %source, i32 %group) {{
begin:
  %me = load i32, ptr @lane
  %bit = shl i32 1, %me
  %fixed = lshr i32 %group, 8 ; the bits of the lane's number that the source does not choose
  %free = xor i32 %fixed, 31
  %high = and i32 %me, %fixed
  %low = and i32 %source, %free
  %from = or i32 %high, %low
  %from.bit = shl i32 1, %from
  %needed = or i32 %bit, %from.bit
  %named = and i32 %members, %needed
  %both = icmp eq i32 %named, %needed
  call void @require(i1 %both, i32 3)
  %offer = getelementptr [4 x i32], ptr @offers, i32 %me
  %a = insertvalue [3 x i32] poison, i32 %members, 0
  %b = insertvalue [3 x i32] %a, i32 %value, 1
  %c = insertvalue [3 x i32] %b, i32 %from, 2
  store [3 x i32] %c, ptr %offer
  %before = load i32, ptr @waiting
  %waiting = or i32 %before, %bit
  %here = and i32 %waiting, %members
  %last = icmp eq i32 %here, %members
  br i1 %last, label %deliver, label %wait
wait:
  store i32 %waiting, ptr @waiting
  call void @pass()
  br label %end
deliver:
  %left = phi i32 [ %members, %begin ], [ %rest, %deliver ]
  %to = call i32 @llvm.cttz.i32(i32 %left, i1 true)
  %theirs = getelementptr [4 x i32], ptr @offers, i32 %to
  %asked = load [3 x i32], ptr %theirs
  %their.members = extractvalue [3 x i32] %asked, 0
  %agree = icmp eq i32 %their.members, %members
  call void @require(i1 %agree, i32 3)
  %giver = extractvalue [3 x i32] %asked, 2
  %at.given = getelementptr [4 x i32], ptr @offers, i32 %giver, i32 1
  %given = load i32, ptr %at.given
  %at.result = getelementptr i32, ptr %theirs, i32 3
  store i32 %given, ptr %at.result
  %less = sub i32 %left, 1
  %rest = and i32 %left, %less
  %all = icmp eq i32 %rest, 0
  br i1 %all, label %release, label %deliver
release:
  %others = xor i32 %waiting, %members
  store i32 %others, ptr @waiting
  br label %end
end:
  %at.own = getelementptr i32, ptr %offer, i32 3
  %result = load i32, ptr %at.own
  ret i32 %result
}}

; `which` is 2 for a load and 3 for a store: the field of %Launch with each array's size in bytes.
define void @emulated.check(ptr %at, ptr %start, i32 %array, i32 %which, i64 %size, i64 %align) {{
  %at.sizes = getelementptr ptr, ptr @launch, i32 %which
  %sizes = load ptr, ptr %at.sizes
  %at.limit = getelementptr i64, ptr %sizes, i32 %array
  %limit = load i64, ptr %at.limit
  %number = ptrtoint ptr %at to i64
  %base = ptrtoint ptr %start to i64
  %offset = sub i64 %number, %base
  %end = add i64 %offset, %size
  %starts = icmp ult i64 %offset, %limit
  %ends = icmp ule i64 %end, %limit
  %inside = and i1 %starts, %ends
  call void @require(i1 %inside, i32 1)
  %spare = urem i64 %offset, %align
  %aligned = icmp eq i64 %spare, 0
  call void @require(i1 %aligned, i32 2)
  ret void
}}"""
