"""All that a GPU kernel asks of the card beyond arithmetic and memory: ids, a shuffle, a counter.

Whatever supplies these can run the kernels.
"""

from nearhop.kernels.codegen.function import Function, Int

WARP = 32
WHOLE_WARP = "-1"


def _special_register(f: Function, name: str) -> Int:
    return f.int(f"zext i32 {f.let(f'call i32 @llvm.nvvm.read.ptx.sreg.{name}()')} to i64")


def thread(f: Function) -> Int:
    """This thread's number in its block."""
    return _special_register(f, "tid.x")


def block(f: Function) -> Int:
    return _special_register(f, "ctaid.x")


def blocks(f: Function) -> Int:
    return _special_register(f, "nctaid.x")


def shuffle(members: str, value: str, source: str, threads: int) -> str:
    """The instruction that gives the i32 `value` of thread `source` in this group of `threads`.

    `members` has a bit for each thread of the group, and all of them must execute it.
    """
    group = (WARP - threads) << 8 | WARP - 1
    return (
        f"call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 {members}, i32 {value}, i32 {source}, "
        f"i32 {group})"
    )


def claim(f: Function, counter: str) -> str:
    """Add 1 to the i32 at `counter`, and return what it was."""
    return f.let(f"atomicrmw add ptr {counter}, i32 1 monotonic, align 4")
