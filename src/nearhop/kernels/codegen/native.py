"""From LLVM IR to machine code in this process, through a cache on disk."""

import hashlib
import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm
import platformdirs

_ENGINES: list[llvm.ExecutionEngine] = []  # XLA may call loaded code until the process ends


@dataclass(frozen=True)
class Processor:
    """An instruction set, in LLVM's words."""

    triple: str
    name: str
    features: str

    @property
    def lanes(self) -> int:
        """How many float32 a vector register holds."""
        features = self.features.split(",")
        return 16 if "+avx512f" in features else 8 if "+avx" in features else 4

    @property
    def registers(self) -> int:
        return 16 if self.triple.startswith("x86") and self.lanes < 16 else 32

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.name, self.features, opt=2, jit=True
        )


@cache
def host() -> Processor:
    features = llvm.get_host_cpu_features().flatten()
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def cache_folder() -> Path:
    """Where compiled code is kept: $NEARHOP_CACHE, else the user's cache folder."""
    return Path(os.environ.get("NEARHOP_CACHE") or platformdirs.user_cache_dir("nearhop"))


def fingerprint(ir: str, processor: Processor) -> str:
    return hashlib.sha256(f"{llvm.llvm_version_info} {processor} {ir}".encode()).hexdigest()[:32]


def optimised(ir: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """The IR is vectorised and scheduled already, so a few clean-up passes do as well as -O2."""
    module = llvm.parse_assembly(ir, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def object_code(ir: str, processor: Processor) -> bytes:
    """Compile, or take from the cache. An entry is its code's SHA-256 and then the code.

    Entries appear whole, by a rename. One that is damaged is compiled again, and a cache that
    cannot be written is only slower.
    """
    path = cache_folder() / "kernels" / fingerprint(ir, processor)
    with suppress(OSError):
        entry = path.read_bytes()
        if hashlib.sha256(entry[32:]).digest() == entry[:32]:
            return entry[32:]
    machine = processor.machine()
    code: bytes = machine.emit_object(optimised(ir, machine))
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            Path(folder, "entry").write_bytes(hashlib.sha256(code).digest() + code)
            Path(folder, "entry").replace(path)
    return code


def load(code: bytes, symbol: str) -> int:
    """The address of a function of the object code, once it is linked into this process."""
    empty = llvm.parse_assembly("", llvm.create_context())
    engine = llvm.create_mcjit_compiler(empty, host().machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _ENGINES.append(engine)
    return engine.get_function_address(symbol)
