"""A text file's content, whatever its compression and its encoding."""

import codecs
import io
import json
from pathlib import Path
from typing import IO

import pyarrow as pa

from nearhop.errors import NearhopError

_SAMPLE_BYTES, _PIECE_BYTES = 1 << 28, 1 << 16
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def open_bytes(path: Path) -> pa.NativeFile:
    return _unpacked(path, pa.OSFile(str(path)))


def encoding_of(path: Path, chosen: str | None = None) -> str:
    """The chosen encoding, or else the form of Unicode that the first bytes show."""
    if chosen is not None:
        try:
            return codecs.lookup(chosen).name
        except LookupError as error:
            raise NearhopError(f"data.encoding is {chosen!r}; name one such as cp1252") from error
    with open_bytes(path) as stream:
        return json.detect_encoding(stream.read(4))


def open_text(path: Path, encoding: str | None = None) -> IO[str]:
    """Bytes that the encoding lacks become U+FFFD."""
    return io.TextIOWrapper(open_bytes(path), encoding_of(path, encoding), "replace")


def unpacked_size(path: Path) -> float:
    """The content's bytes, estimated from how well its beginning is compressed."""
    with pa.OSFile(str(path)) as file, _unpacked(path, file) as stream:
        # The file is read ahead, so its first block is used up only when a second is fetched.
        sample, block = len(stream.read(_PIECE_BYTES)), file.tell()
        while sample < _SAMPLE_BYTES and (piece := stream.read(_PIECE_BYTES)):
            if file.tell() > block:
                break
            sample += len(piece)
        return sample and sample * file.size() / block


def _unpacked(path: Path, file: pa.NativeFile) -> pa.NativeFile:
    return pa.input_stream(file, _COMPRESSIONS.get(path.suffix.lower()))
