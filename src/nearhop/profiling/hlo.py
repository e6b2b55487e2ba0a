"""The optimised programs that a trace carries, as XLA compiled them."""

import math
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

from nearhop.errors import NearhopError

# The fields that are read of xplane.proto, hlo.proto and xla_data.proto: number and type.
_SCHEMA = {
    "Space": {"planes": (1, "Plane*")},
    "Plane": {"name": (2, "string"), "entries": (4, "Entry*")},
    "Entry": {"value": (2, "Program")},
    "Program": {"name": (2, "bytes"), "stats": (5, "Stat*")},
    "Stat": {"value": (6, "bytes")},
    "Hlo": {"module": (1, "Module")},
    "Module": {"computations": (3, "Computation*")},
    "Computation": {"instructions": (2, "Instruction*"), "id": (5, "int64"), "root": (6, "int64")},
    "Instruction": {
        "name": (1, "string"),
        "opcode": (2, "string"),
        "shape": (3, "Shape"),
        "metadata": (7, "Metadata"),
        "target": (28, "string"),
        "dot": (30, "Dot"),
        "id": (35, "int64"),
        "operands": (36, "int64*"),
        "called": (38, "int64*"),
    },
    "Shape": {"type": (2, "int64"), "dimensions": (3, "int64*"), "parts": (4, "Shape*")},
    "Metadata": {"op_name": (2, "string")},
    "Dot": {"contracted": (1, "int64*")},
}
_FLOATS = {10: 2, 16: 2, 11: 4, 12: 8}
_ITEM_BYTES = _FLOATS | {3: 2, 7: 2, 4: 4, 8: 4, 5: 8, 9: 8, 15: 8, 18: 16}
"""By XLA's number for the type. The others take a byte at most."""
_LOCAL_ID = 2**32 - 1
"""The rest of an instruction's id is its computation's, which not every reference repeats."""


@dataclass(frozen=True, eq=False)
class Instruction:
    """One operation. `size` and `bytes` are totals over a tuple, and the rest is of its first part.

    Attributes:
        scope: The named scopes that it was traced in, joined by slashes.
        target: What a custom call calls.
        contracted: The axes of a product's first operand that are summed over.
        body: What a fusion computes, operands before their users.
        root: The result of `body`.
    """

    name: str
    opcode: str
    scope: str
    shape: tuple[int, ...]
    size: int
    bytes: int
    floating: bool
    target: str
    contracted: tuple[int, ...]
    operands: tuple["Instruction", ...] = field(repr=False)
    body: tuple["Instruction", ...] = field(repr=False)
    root: "Instruction | None" = field(repr=False)
    users: list["Instruction"] = field(default_factory=list, repr=False)


class Programs:
    """The programs in the contents of an .xplane.pb, each decoded when it is first needed."""

    def __init__(self, trace: bytes) -> None:
        planes = _messages()["Space"].FromString(trace).planes
        entries = (e.value for p in planes if p.name == "/host:metadata" for e in p.entries)
        self._encoded = {e.name.decode(): s.value for e in entries for s in e.stats if s.value}
        self._decoded: dict[str, dict[str, Instruction]] = {}

    def instruction(self, module: str, number: int, name: str) -> Instruction | None:
        key = f"{module}({number})"
        if key not in self._encoded:
            raise NearhopError(
                f"the trace lacks the program {module}, as it does one from JAX's cache on disk; "
                "profile it before its first call, or set JAX_ENABLE_COMPILATION_CACHE=false"
            )
        if key not in self._decoded:
            self._decoded[key] = _decode(self._encoded[key])
        return self._decoded[key].get(name)


def _decode(hlo: bytes) -> dict[str, Instruction]:
    named: dict[str, Instruction] = {}
    bodies: dict[int, tuple[tuple[Instruction, ...], Instruction]] = {}
    # XLA lists callees before their callers, and operands before their users.
    for computation in _messages()["Hlo"].FromString(hlo).module.computations:
        own: dict[int, Instruction] = {}
        for proto in computation.instructions:
            arrays = _arrays(proto.shape)
            body, root = bodies[proto.called[0]] if proto.opcode == "fusion" else ((), None)
            named[proto.name] = own[proto.id & _LOCAL_ID] = made = Instruction(
                name=proto.name,
                opcode=proto.opcode,
                scope=proto.metadata.op_name,
                shape=tuple(arrays[0].dimensions) if arrays else (),
                size=sum(math.prod(array.dimensions) for array in arrays),
                bytes=sum(math.prod(a.dimensions) * _ITEM_BYTES.get(a.type, 1) for a in arrays),
                floating=bool(arrays) and arrays[0].type in _FLOATS,
                target=proto.target,
                contracted=tuple(proto.dot.contracted),
                operands=tuple(own[number & _LOCAL_ID] for number in proto.operands),
                body=body,
                root=root,
            )
            for operand in made.operands:
                operand.users.append(made)
        bodies[computation.id] = tuple(own.values()), own[computation.root & _LOCAL_ID]
    return named


def _arrays(shape: Any) -> list[Any]:
    return [array for part in shape.parts for array in _arrays(part)] if shape.parts else [shape]


@cache
def _messages() -> dict[str, Any]:
    """A class for each entry of the schema. Protobuf skips the fields that it leaves out."""
    file = descriptor_pb2.FileDescriptorProto(name="nearhop_trace.proto", syntax="proto3")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for key, (number, spelling) in fields.items():
            kind = spelling.removesuffix("*")
            message.field.add(
                name=key,
                number=number,
                label="LABEL_OPTIONAL" if kind == spelling else "LABEL_REPEATED",
                type="TYPE_MESSAGE" if kind in _SCHEMA else f"TYPE_{kind.upper()}",
                type_name=f".{kind}" if kind in _SCHEMA else None,
            )
    return message_factory.GetMessages([file])
