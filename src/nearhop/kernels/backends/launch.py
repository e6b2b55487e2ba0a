"""The custom call that launches a sweep's kernels on XLA's stream. No Python runs in it.

Each kernel gets the address and the rows of every operand and then of every result. The call's
one attribute lists how many blocks each kernel has; one with none is not launched.
"""

import ctypes
from functools import cache

from nearhop.kernels.backends import ffi
from nearhop.kernels.backends.cuda import Loaded
from nearhop.kernels.backends.ffi import API, FRAME, OFFSETS, field
from nearhop.kernels.codegen import native
from nearhop.kernels.codegen.function import Function, Int, module
from nearhop.kernels.codegen.grid import BLOCK, ENTRIES

_HANDLER, _LAUNCH, _ERROR_NAME, _KERNELS = range(4)
_SLOTS = _KERNELS + len(ENTRIES)
_INTERNAL_ERROR = 13
_MESSAGE = "the CUDA driver could not launch a nearhop kernel: %s (%d); try kernel='xla'"


def handler_for(loaded: Loaded) -> int:
    """The address of a handler for these kernels.

    The code is the same for all and holds no address, so it is compiled once. Each copy of it has
    a table of its own.
    """
    get_table = native.load(native.object_code(_ir(), native.host()), "table")
    table = (ctypes.c_size_t * _SLOTS).from_address(ctypes.CFUNCTYPE(ctypes.c_void_p)(get_table)())
    table[_LAUNCH:] = [loaded.launch, loaded.error_name, *loaded.kernels]
    return int(table[_HANDLER])


@cache
def _ir() -> str:
    f = Function("internal void @launch(ptr %frame, ptr %error)")
    request = _request(f, "XLA_FFI_Stream_Get", field(f, "%frame", FRAME["ctx"]), 0)
    with f.when(Int(f, f.let(f"icmp eq ptr {field(f, '%error', 0)}, null"))):
        stream, parameters = (
            field(f, request, OFFSETS["XLA_FFI_Stream_Get_Args"]["stream"]),
            _parameters(f),
        )
        attributes = field(f, "%frame", FRAME["attrs"] + OFFSETS["XLA_FFI_Attrs"]["attrs"])
        grids = field(f, field(f, attributes, 0), OFFSETS["XLA_FFI_Array"]["data"])

        def go_on(i: Int) -> Int:
            return (i < len(ENTRIES)) & f.int(f"icmp eq ptr {field(f, '%error', 0)}, null")

        with f.count(0, go_on) as i:
            blocks = f.read_index(grids, i)
            with f.when(~blocks.equals(0)):
                status = f.let(
                    f"call i32 {field(f, '@slots', 8 * _LAUNCH)}("
                    f"ptr {field(f, '@slots', (i + _KERNELS) * 8)}, "
                    f"i32 {f.let(f'trunc i64 {blocks} to i32')}, i32 1, i32 1, "
                    f"i32 {BLOCK}, i32 1, i32 1, i32 0, ptr {stream}, ptr {parameters}, ptr null)"
                )
                with f.when(f.int(f"icmp ne i32 {status}, 0")):
                    _report(f, status)
    return module(ffi.handler(), _REST, f)


def _request(f: Function, function: str, pointer: str, number: int) -> str:
    """Call XLA with {size, no extension, pointer, number}, and leave its answer in `%error`."""
    request = f.slot("[4 x i64]")
    for i, value in enumerate(("i64 32", "ptr null", f"ptr {pointer}", f"i64 {number}")):
        f.do(f"store {value}, ptr {f.offset(request, 8 * i)}")
    address = field(f, field(f, "%frame", FRAME["api"]), API[function])
    f.do(f"store ptr {f.let(f'call ptr {address}(ptr {request})')}, ptr %error")
    return request


def _parameters(f: Function) -> str:
    """What `cuLaunchKernel` takes: the address of each parameter's value."""
    buffer_fields, groups = OFFSETS["XLA_FFI_Buffer"], ("args", "rets")
    sizes = [
        Int(f, field(f, "%frame", FRAME[g] + OFFSETS[f"XLA_FFI_{g.title()}"]["size"], "i64"))
        for g in groups
    ]
    start = parameters = f.let(f"alloca ptr, i64 {(sizes[0] + sizes[1]) * 2}")
    for group, size in zip(groups, sizes, strict=True):
        with f.count(0, lambda i, size=size: i < size) as i:  # type: ignore[misc]
            buffer = ffi.buffer(f, "%frame", group, i)
            values = (
                f.offset(buffer, buffer_fields["data"]),
                field(f, buffer, buffer_fields["dims"]),
            )
            for j, value in enumerate(values):
                f.do(f"store ptr {value}, ptr {f.offset(start, i * 16 + 8 * j)}")
        start = f.offset(start, size * 16)
    return parameters


def _report(f: Function, status: str) -> None:
    name, text = f.slot("ptr"), f.slot("[256 x i8]")
    unknown = f.let(f"call i32 {field(f, '@slots', 8 * _ERROR_NAME)}(i32 {status}, ptr {name})")
    with f.when(f.int(f"icmp ne i32 {unknown}, 0")):
        f.do(f"store ptr @unknown, ptr {name}")
    f.let(
        f"call i32 (ptr, i64, ptr, ...) @snprintf(ptr {text}, i64 256, ptr @message, "
        f"ptr {field(f, name, 0)}, i32 {status})"
    )
    _request(f, "XLA_FFI_Error_Create", text, _INTERNAL_ERROR)


_REST = f"""
declare i32 @snprintf(ptr, i64, ptr, ...)
@message = internal constant [{len(_MESSAGE) + 1} x i8] c"{_MESSAGE}\\00"
@unknown = internal constant [8 x i8] c"unknown\\00"
@slots = global [{_SLOTS} x ptr] zeroinitializer

define ptr @table() {{
  store ptr @handler, ptr @slots
  ret ptr @slots
}}

define internal ptr @execute(ptr %frame) {{
  %at.error = alloca ptr
  call void @launch(ptr %frame, ptr %at.error)
  %error = load ptr, ptr %at.error
  ret ptr %error
}}"""
