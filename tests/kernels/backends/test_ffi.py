import ctypes
import re

import pytest

from nearhop.kernels.backends import ffi

HEADER = re.sub(r"//.*", "", ffi.header())
RENAMED = {"XLA_FFI_Extension_Base": "XLA_FFI_InternalExtension"}  # in later versions


def c_type(name):
    """The header's type as a ctypes one, so that ctypes lays out the structures."""
    if name in ("size_t", "int64_t") or name.endswith("*"):
        return ctypes.c_uint64
    if name in ("int", "uint32_t") or re.search(rf"enum {{[^}}]*}} {name};", HEADER):
        return ctypes.c_uint32
    if alias := re.search(rf"typedef (\w+) {name};", HEADER):
        return c_type(alias[1])
    body = re.search(rf"struct {name} {{(.*?)}}", HEADER, re.DOTALL)[1]
    body = re.sub(r"_XLA_FFI_API_STRUCT_FIELD\((\w+)\)", r"void* \1", body)
    fields = [line.split()[-2:] for line in body.split(";")[:-1]]
    members = [(field, c_type(kind)) for kind, field in fields]
    return type(name, (ctypes.Structure,), {"_fields_": members})


@pytest.mark.parametrize("name", ffi.OFFSETS)
def test_offsets_are_those_of_the_installed_header(name):
    struct = c_type(name if f"struct {name} {{" in HEADER else RENAMED[name])
    assert {field: getattr(struct, field).offset for field in ffi.OFFSETS[name]} == ffi.OFFSETS[
        name
    ]
