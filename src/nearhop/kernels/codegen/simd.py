"""A CPU's vector registers: AVX-512, AVX2 or NEON, which differ here only in their lanes."""

from collections.abc import Sequence

import numpy as np

from nearhop.kernels.codegen.function import Function
from nearhop.kernels.codegen.registers import Machine, Reg, literal, scalar_type, suffix


class Simd(Machine):
    def __init__(self, lanes: int) -> None:
        super().__init__()
        self.lanes = self.vector = lanes

    def constants(self, values: np.ndarray) -> Reg:
        listed = ", ".join(map(literal, np.resize(values, self.lanes)))
        return self.op(f"<{listed}>", values.dtype, uniform=False)

    def load(self, pointer: Reg, start: int, count: int, dtype: np.dtype) -> Reg:
        size = _power_of_two(count)
        kind = f"<{size} x {scalar_type(dtype)}>"
        if start:
            code = f"getelementptr i8, ptr {{0}}, i64 {start * dtype.itemsize}"
            pointer = self.op(code, pointer.dtype, pointer)
        code = f"load {kind}, ptr {{0}}, align {dtype.itemsize}"
        if count < size:
            name = f"llvm.masked.load.v{size}{suffix(dtype)}.p0"
            mask = _mask(count, size)
            code = f"call {kind} @{name}(ptr {{0}}, i32 1, {mask}, {kind} zeroinitializer)"
        loaded = self.op(code, dtype, pointer, uniform=False)
        if size == self.lanes:
            return loaded
        lanes = [0] * self.lanes if count == 1 else list(range(size)) * (self.lanes // size)
        code = f"shufflevector {kind} {{0}}, {kind} poison, {_indices(lanes)}"
        return self.op(code, dtype, loaded, uniform=count == 1)

    def store(
        self, function: Function, address: str, value: str, count: int, dtype: np.dtype
    ) -> None:
        size, whole = _power_of_two(count), self.type(dtype)
        kind = f"<{size} x {scalar_type(dtype)}>"
        if size < self.lanes:
            value = function.let(
                f"shufflevector {whole} {value}, {whole} poison, {_indices(range(size))}"
            )
        if count == size:
            function.do(f"store {kind} {value}, ptr {address}, align {dtype.itemsize}")
        else:
            name = f"llvm.masked.store.v{size}{suffix(dtype)}.p0"
            function.do(
                f"call void @{name}({kind} {value}, ptr {address}, i32 1, {_mask(count, size)})"
            )

    def permute(self, sources: Sequence[tuple[Reg, int]]) -> Reg:
        uniform = len(set(sources)) == 1
        sources = [*sources, *[sources[0]] * (self.lanes - len(sources))]
        result, *others = dict.fromkeys(reg for reg, _ in sources)
        lanes = [lane if reg is result else 0 for reg, lane in sources]
        kind = self.type(result.dtype)
        for other in others or [result]:
            for i, (reg, lane) in enumerate(sources):
                if reg is other and others:
                    lanes[i] = self.lanes + lane
            code = f"shufflevector {kind} {{0}}, {kind} {{1}}, {_indices(lanes)}"
            result = self.op(code, result.dtype, result, other, uniform=uniform)
            lanes = list(range(self.lanes))
        return result


def _power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _indices(lanes: Sequence[int]) -> str:
    return f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"


def _mask(count: int, size: int) -> str:
    return f"<{size} x i1> <{', '.join(f'i1 {int(lane < count)}' for lane in range(size))}>"
