"""Huge pages for a kernel's large result, which is often fresh memory, slow to fault in by 4 KB."""

import sys

from nearhop.kernels.codegen.function import Function
from nearhop.kernels.codegen.loops import Array

DECLARATION = "declare i32 @madvise(ptr, i64, i32)"
_HUGE_PAGE, _MADV_HUGEPAGE = 2**21, 14


def ask_for_huge(f: Function, array: Array, row_bytes: int) -> None:
    if sys.platform != "linux":
        return
    start = f.int(f"ptrtoint ptr {array.data} to i64")
    first = (start + (_HUGE_PAGE - 1)) // _HUGE_PAGE * _HUGE_PAGE
    end = (start + array.rows * row_bytes) // _HUGE_PAGE * _HUGE_PAGE
    with f.when(first < end):
        address = f.let(f"inttoptr i64 {first} to ptr")
        f.let(f"call i32 @madvise(ptr {address}, i64 {end - first}, i32 {_MADV_HUGEPAGE})")
