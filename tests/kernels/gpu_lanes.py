"""Run a GPU kernel's own IR on the CPU, a warp at a time, with each thread as a fibre.

Only the intrinsics are replaced. A thread runs until it shuffles, and waits there for the others
that it names, so groups drift apart as they may on a card. Whatever a card leaves undefined is a
fault here: an access outside the array that its address came from, a misaligned one, a write to an
operand, and a shuffle whose threads do not all take part.
"""

import ctypes
import re
import threading
from contextlib import contextmanager
from functools import cache

import llvmlite.binding as llvm
from kernels.gpu_fibres import FAULTS, RUNTIME, STACK, Launch

from nearhop.kernels.codegen import native
from nearhop.kernels.codegen.intrinsics import WARP

_DERIVED = re.compile(r"(%\w+) = getelementptr \w+, ptr (%\w+)")
_ACCESS = re.compile(
    r"(load|store|atomicrmw add) (?:(?:<(\d+) x )?(\w+).*, )?ptr (%\w+)(?:.*, align (\d+))?"
)
_BYTES = {"half": 2, "float": 4, "double": 8, "i8": 1, "i16": 2, "i32": 4, "i64": 8}
_LOCK = threading.Lock()


def _checked(ir):
    """`ir` with a check before each access to an array."""
    lines, arrays = [], {}
    for line in ir.splitlines():
        if line.startswith("define"):
            arrays = {name: name for name in re.findall(r"%array\d+", line)}
        elif (derived := _DERIVED.match(line)) and derived[2] in arrays:
            arrays[derived[1]] = arrays[derived[2]]
        elif (access := _ACCESS.search(line)) and access[4] in arrays:
            op, count, kind, address, align = access.groups()
            array, size = arrays[address], int(count or 1) * _BYTES[kind or "i32"]
            lines.append(
                f"call void @emulated.check(ptr {address}, ptr {array}, i32 {array[6:]}, "
                f"i32 {2 if op == 'load' else 3}, i64 {size}, i64 {align or size})"
            )
        lines.append(line)
    return "\n".join([*lines, "declare void @emulated.check(ptr, ptr, i32, i32, i64, i64)"])


def _entry(name, listed):
    """A function that calls a kernel with parameters in the form that `cuLaunchKernel` takes."""
    kinds = re.findall(r"\b(?:ptr|i64)\b", listed)
    reads = "".join(
        f"%at{i} = getelementptr ptr, ptr %all, i32 {i}\n%in{i} = load ptr, ptr %at{i}\n"
        f"%p{i} = load {kind}, ptr %in{i}\n"
        for i, kind in enumerate(kinds)
    )
    values = ", ".join(f"{kind} %p{i}" for i, kind in enumerate(kinds))
    return (
        f"define void @entry.{name}(ptr %all) {{\n{reads}call void @{name}({values})\nret void\n}}"
    )


def _engine(ir, opt):
    host = native.host()
    host.machine()  # starts LLVM
    target = llvm.Target.from_triple(host.triple)
    machine = target.create_target_machine(host.name, host.features, opt=opt, jit=True)
    module = llvm.parse_assembly(ir, llvm.create_context())
    module.verify()
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


@cache
def _runtime():
    engine = _engine(RUNTIME, 2)
    for name in re.findall(r"define \w+ @(emulated[\w.]+)", RUNTIME):
        llvm.add_symbol(name, engine.get_function_address(name))
    run = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.POINTER(Launch))
    stacks = ctypes.create_string_buffer(WARP * STACK)
    return run(engine.get_function_address("emulated.run")), stacks, engine


@cache
def compiled(ir):
    """The address of each kernel of a module, by name, and the owner of their code."""
    _runtime()
    kernels = re.findall(r"define ptx_kernel void @(\w+)\((.*)\)", ir)
    ir = _checked(ir).replace("ptx_kernel ", "").replace("@llvm.nvvm.", "@emulated.")
    engine = _engine("\n".join([ir, *(_entry(*kernel) for kernel in kernels)]), 0)
    return {name: engine.get_function_address(f"entry.{name}") for name, _ in kernels}, engine


@contextmanager
def _keeping_subnormals():
    """A card does, and XLA's threads on a CPU flush them to 0."""
    libm, saved = ctypes.CDLL("libm.so.6"), ctypes.create_string_buffer(256)
    libm.fegetenv(saved)
    libm.fesetenv(ctypes.c_void_p(-1))  # FE_DFL_ENV
    yield
    libm.fesetenv(saved)


def run(entry, blocks, block_size, parameters, readable, writable, rng):
    """Run a grid's warps in a random order, and return the first fault or None.

    `readable` and `writable` say how many bytes of each array may be read, and written.
    """
    launcher, stacks, _ = _runtime()
    warps = rng.permutation(blocks * block_size // WARP).astype("int32")
    tables = (table.ctypes.data for table in (readable, writable))
    addresses = entry, parameters, *tables, ctypes.addressof(stacks), warps.ctypes.data
    with _LOCK, _keeping_subnormals():
        return FAULTS[launcher(Launch(*addresses, len(warps), blocks, block_size, 0))]
