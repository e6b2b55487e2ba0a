"""XLA's foreign function interface, from the side of generated code.

The structures are those of `xla/ffi/api/c_api.h`, which ships with JAX, on a 64-bit machine.
"""

import ctypes
import re
from functools import cache
from pathlib import Path

import jax

from nearhop.kernels.codegen import native
from nearhop.kernels.codegen.function import Function
from nearhop.kernels.codegen.loops import Array

OFFSETS = {
    "XLA_FFI_CallFrame": {"extension_start": 8, "api": 16, "ctx": 24, "args": 40, "rets": 80},
    "XLA_FFI_Args": {"args": 32},
    "XLA_FFI_Rets": {"rets": 32},
    "XLA_FFI_Buffer": {"data": 24, "dims": 40},
    "XLA_FFI_Extension_Base": {"type": 8},
    "XLA_FFI_Metadata_Extension": {"metadata": 24},
    "XLA_FFI_Metadata": {"api_version": 8, "traits": 32},
    "XLA_FFI_Api_Version": {"major_version": 16, "minor_version": 20},
    "XLA_FFI_Api": {
        "XLA_FFI_Error_Create": 48,
        "XLA_FFI_Error_Destroy": 64,
        "XLA_FFI_Stream_Get": 80,
        "XLA_FFI_ThreadPool_Schedule": 136,
        "XLA_FFI_ThreadPool_NumThreads": 144,
    },
}
"""The place, in bytes, of each field that generated code touches."""
FRAME, API = OFFSETS["XLA_FFI_CallFrame"], OFFSETS["XLA_FFI_Api"]
_METADATA_EXTENSION = 1


def header() -> str:
    return Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")


def field(f: Function, pointer: str, offset: int, kind: str = "ptr") -> str:
    return f.let(f"load {kind}, ptr {f.offset(pointer, offset)}")


def array(f: Function, frame: str, group: str, index: int) -> Array:
    """Operand (`group` is "args") or result ("rets") number `index`. It must have an axis."""
    layout = OFFSETS["XLA_FFI_Buffer"]
    buffers = field(f, frame, FRAME[group] + OFFSETS[f"XLA_FFI_{group.title()}"][group])
    buffer = field(f, buffers, 8 * index)
    rows = f.int(f"load i64, ptr {field(f, buffer, layout['dims'])}")
    return Array(field(f, buffer, layout["data"]), rows)


@cache
def handler() -> str:
    """IR for `@handler`, which answers XLA's metadata call and passes others to `ptr @execute`."""
    version = dict(re.findall(r"#define XLA_FFI_API_(MAJOR|MINOR) (\d+)", header()))
    metadata, numbers = OFFSETS["XLA_FFI_Metadata"], OFFSETS["XLA_FFI_Api_Version"]
    start = metadata["api_version"]
    return f"""
define ptr @handler(ptr %frame) {{
  %at.extension = getelementptr i8, ptr %frame, i64 {FRAME["extension_start"]}
  %extension = load ptr, ptr %at.extension
  %plain = icmp eq ptr %extension, null
  br i1 %plain, label %run, label %extended
extended:
  %at.type = getelementptr i8, ptr %extension, i64 {OFFSETS["XLA_FFI_Extension_Base"]["type"]}
  %type = load i32, ptr %at.type
  %asks = icmp eq i32 %type, {_METADATA_EXTENSION}
  br i1 %asks, label %describe, label %run
describe:
  %at.metadata = getelementptr i8, ptr %extension, i64 {OFFSETS["XLA_FFI_Metadata_Extension"]["metadata"]}
  %metadata = load ptr, ptr %at.metadata
  %at.size = getelementptr i8, ptr %metadata, i64 {start}
  store <2 x i64> <i64 24, i64 0>, ptr %at.size, align 8
  %at.major = getelementptr i8, ptr %metadata, i64 {start + numbers["major_version"]}
  store i32 {version["MAJOR"]}, ptr %at.major
  %at.minor = getelementptr i8, ptr %metadata, i64 {start + numbers["minor_version"]}
  store i32 {version["MINOR"]}, ptr %at.minor
  %at.traits = getelementptr i8, ptr %metadata, i64 {metadata["traits"]}
  store i32 0, ptr %at.traits
  ret ptr null
run:
  %error = call ptr @execute(ptr %frame)
  ret ptr %error
}}"""


@cache
def register(ir: str, processor: native.Processor, platform: str) -> str:
    """Compile a module that has a `@handler`, and return its name as a custom call's target.

    The name comes from the code, so a program in JAX's compilation cache finds the same kernel.
    """
    name = f"nearhop_{native.fingerprint(ir, processor)}"
    address = native.load(native.object_code(ir, processor), "handler")
    jax.ffi.register_ffi_target(
        name, jax.ffi.pycapsule(ctypes.c_void_p(address)), platform=platform
    )
    return name
