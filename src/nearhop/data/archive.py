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

from nearhop.data.memory import check_fits
from nearhop.errors import NearhopError
from nearhop.graph.aligned import aligned_empty

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, TokenError)
_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and the extra field.
_PIECE_BYTES = 1 << 20


def array_names(path: Path) -> set[str]:
    """What an .npz holds. Anything else, a damaged one too, holds nothing."""
    if path.suffix.lower() != ".npz" or not path.is_file():
        return set()
    try:
        with zipfile.ZipFile(path) as archive:
            return {name.removesuffix(".npy") for name in archive.namelist()}
    except _DAMAGE:
        return set()


def read_arrays(
    path: Path, wanted: Collection[str], scratch: Path | None = None, text: Collection[str] = ()
) -> tuple[dict[str, np.ndarray], list[str]]:
    """The wanted arrays that the archive has, with their CRCs checked, and the others' names.

    Given a `scratch` folder, into which compressed members are unpacked, the arrays are read-only
    memory maps. Those named in `text` are read if they hold strings, and not pickled ones.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
            chosen = {
                name: info
                for name, info in members.items()
                if name in wanted or (name in text and _holds_text(archive, info))
            }
            if scratch is None:
                check_fits("its arrays", sum(info.file_size for info in chosen.values()))
            arrays = {
                name: _read_member(archive, info, path, scratch, "SU" if name in text else "biuf")
                for name, info in chosen.items()
            }
    except NearhopError:
        raise
    except _DAMAGE as error:
        cause = " ".join(str(error).split()) or "it ends early"
        raise NearhopError(
            f"{path} is truncated or damaged ({cause}); copy it or save it again"
        ) from error
    return arrays, [name for name in members if name not in arrays]


def _holds_text(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bool:
    with archive.open(info) as member:
        return _read_header(member)[2].kind in "SU"


def _read_member(
    archive: zipfile.ZipFile, info: zipfile.ZipInfo, path: Path, scratch: Path | None, kinds: str
) -> np.ndarray:
    with archive.open(info) as member:
        shape, fortran, dtype = _read_header(member)
        header_bytes = member.tell()
        if dtype.kind not in kinds:
            raise NearhopError(f"{info.filename} has type {dtype}; save it as an array of numbers")
        if math.prod(shape) * dtype.itemsize != info.file_size - header_bytes:
            raise ValueError(
                f"{info.filename} claims shape {shape}, or "
                f"{math.prod(shape) * dtype.itemsize:,} bytes, but has {info.file_size:,}"
            )
        if scratch is None or 0 in shape:
            array = aligned_empty(shape[::-1] if fortran else shape, dtype)
            flat = array.reshape(-1).view(np.uint8)
            for start in range(0, len(flat), _PIECE_BYTES):
                flat[start : start + _PIECE_BYTES] = np.frombuffer(member.read(_PIECE_BYTES), "B")
            return array.T if fortran else array
        if info.compress_type == zipfile.ZIP_STORED:
            while member.read(_PIECE_BYTES):  # Reaching the end checks the CRC.
                pass
            file, offset = path, _data_offset(path, info) + header_bytes
        else:
            file, offset = scratch / info.filename, 0
            with file.open("wb") as unpacked:
                shutil.copyfileobj(member, unpacked, _PIECE_BYTES)
    return np.memmap(file, dtype, "r", offset, shape, "F" if fortran else "C")


def _read_header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    short = npy.read_magic(member) == (1, 0)
    read = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
    return read(member)


def _data_offset(path: Path, info: zipfile.ZipInfo) -> int:
    with path.open("rb") as file:
        file.seek(info.header_offset)
        lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    return info.header_offset + _LOCAL_HEADER.size + sum(lengths)
