"""From LLVM IR to PTX, which the driver compiles for whichever card runs it."""

from functools import lru_cache

from nearhop.kernels.codegen import native

_OLDEST_CARD = native.Processor("nvptx64-nvidia-cuda", "sm_75", "+ptx70")


@lru_cache(256)
def assembly(ir: str) -> str:
    machine = _OLDEST_CARD.machine()
    return str(machine.emit_assembly(native.optimised(ir, machine)))
