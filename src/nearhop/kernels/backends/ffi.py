"""XLA's foreign function interface, from the side of generated code.

The structures are those of `xla/ffi/api/c_api.h`, which ships with JAX, on a 64-bit machine.
"""

import ctypes
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from nearhop.kernels.codegen import native
from nearhop.kernels.codegen.function import Function, Operand
from nearhop.kernels.codegen.loops import Array
from nearhop.kernels.dataflow import SHARED
from nearhop.kernels.spec import Sweep

OFFSETS = {
    "XLA_FFI_CallFrame": {
        "extension_start": 8,
        "api": 16,
        "ctx": 24,
        "args": 40,
        "rets": 80,
        "attrs": 120,
    },
    "XLA_FFI_Args": {"size": 16, "args": 32},
    "XLA_FFI_Rets": {"size": 16, "rets": 32},
    "XLA_FFI_Attrs": {"attrs": 40},
    "XLA_FFI_Array": {"data": 16},
    "XLA_FFI_Stream_Get_Args": {"stream": 24},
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


def field(f: Function, pointer: str, offset: Operand, kind: str = "ptr") -> str:
    return f.let(f"load {kind}, ptr {f.offset(pointer, offset)}")


def buffer(f: Function, frame: str, group: str, index: Operand) -> str:
    """The `XLA_FFI_Buffer` of operand (`group` is "args") or result ("rets") number `index`."""
    buffers = field(f, frame, FRAME[group] + OFFSETS[f"XLA_FFI_{group.title()}"][group])
    return field(f, buffers, index * 8)


def array(f: Function, frame: str, group: str, index: int) -> Array:
    """The same buffer's address and rows. It must have an axis."""
    layout, found = OFFSETS["XLA_FFI_Buffer"], buffer(f, frame, group, index)
    rows = f.int(f"load i64, ptr {field(f, found, layout['dims'])}")
    return Array(field(f, found, layout["data"]), rows)


@cache
def handler() -> str:
    """IR for `@handler`, which answers XLA's metadata call and passes others to `ptr @execute`."""
    version = dict(re.findall(r"#define XLA_FFI_API_(MAJOR|MINOR) (\d+)", header()))
    metadata, numbers = OFFSETS["XLA_FFI_Metadata"], OFFSETS["XLA_FFI_Api_Version"]
    start, extension = metadata["api_version"], OFFSETS["XLA_FFI_Metadata_Extension"]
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
  %at.metadata = getelementptr i8, ptr %extension, i64 {extension["metadata"]}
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
    register_handler(name, native.load(native.object_code(ir, processor), "handler"), platform)
    return name


def register_handler(name: str, address: int, platform: str) -> None:
    jax.ffi.register_ffi_target(
        name, jax.ffi.pycapsule(ctypes.c_void_p(address)), platform=platform
    )


def call_sweep(
    target: str,
    sweep: Sweep,
    graph: Sequence[jax.Array],
    operands: Sequence[jax.Array],
    results: Sequence[jax.ShapeDtypeStruct],
    tasks: int,
    work: Sequence[jax.ShapeDtypeStruct],
    **attributes: Any,
) -> list[jax.Array]:
    """Call `target` on `graph` and `operands`, with buffers for `results` and then for `work`.

    A kernel writes only the edges that it visits, and adds to each task's row of the sums over all
    edges. So those results start as zeros, which are passed as the last operands.
    """
    scopes = [node.params["scope"] for node in sweep.flow.inputs]
    args = *graph, *(a[None] if s == SHARED else a for a, s in zip(operands, scopes, strict=True))
    mapped = len(sweep.row_results)
    summed = mapped + sweep.mapped
    zeroed = [*results[mapped:summed]]
    zeroed += [jax.ShapeDtypeStruct((tasks, *s.shape), s.dtype) for s in results[summed:]]
    outputs = jax.ffi.ffi_call(
        target,
        [*results[:mapped], *zeroed, *work],
        input_output_aliases={len(args) + i: mapped + i for i in range(len(zeroed))},
    )(*args, *(jnp.zeros(s.shape, s.dtype) for s in zeroed), **attributes)
    return [*outputs[:summed], *(rows.sum(0) for rows in outputs[summed : len(results)])]
