"""The arrays in an .npz archive, read whole or mapped from disk. Nothing is ever unpickled."""

import math
import shutil
import struct
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from nearhop.errors import NearhopError

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, TokenError)
_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and the extra field.
_PIECE_BYTES = 1 << 20


def read_arrays(
    path: Path, wanted: Collection[str], scratch: Path | None = None
) -> tuple[dict[str, np.ndarray], list[str]]:
    """The wanted arrays that the archive has, with their CRCs checked, and the others' names.

    Given a `scratch` folder, into which compressed members are unpacked, the arrays are read-only
    memory maps.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
            arrays = {
                name: _read_member(archive, info, path, scratch)
                for name, info in members.items()
                if name in wanted
            }
    except NearhopError:
        raise
    except _DAMAGE as error:
        cause = " ".join(str(error).split()) or "it ends early"
        raise NearhopError(
            f"{path} is truncated or damaged ({cause}); copy it or save it again"
        ) from error
    return arrays, [name for name in members if name not in wanted]


def _read_member(
    archive: zipfile.ZipFile, info: zipfile.ZipInfo, path: Path, scratch: Path | None
) -> np.ndarray:
    with archive.open(info) as member:
        shape, fortran, dtype = _read_header(member, info)
        header_bytes = member.tell()
        if scratch is None or 0 in shape:
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)
        if info.compress_type == zipfile.ZIP_STORED:
            while member.read(_PIECE_BYTES):  # Reaching the end checks the CRC.
                pass
            file, offset = path, _data_offset(path, info) + header_bytes
        else:
            file, offset = scratch / info.filename, 0
            with file.open("wb") as unpacked:
                shutil.copyfileobj(member, unpacked, _PIECE_BYTES)
    return np.memmap(file, dtype, "r", offset, shape, "F" if fortran else "C")


def _read_header(
    member: IO[bytes], info: zipfile.ZipInfo
) -> tuple[tuple[int, ...], bool, np.dtype]:
    short = npy.read_magic(member) == (1, 0)
    read = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
    shape, fortran, dtype = read(member)
    if dtype.kind not in "biuf":
        raise NearhopError(f"{info.filename} has type {dtype}; save it as an array of numbers")
    if math.prod(shape) * dtype.itemsize != info.file_size - member.tell():
        raise ValueError(f"{info.filename} claims shape {shape}, but has {info.file_size:,} bytes")
    return shape, fortran, dtype


def _data_offset(path: Path, info: zipfile.ZipInfo) -> int:
    with path.open("rb") as file:
        file.seek(info.header_offset)
        lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    return info.header_offset + _LOCAL_HEADER.size + sum(lengths)
