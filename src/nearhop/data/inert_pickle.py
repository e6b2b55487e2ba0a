"""Reading pickled arrays without letting the file run any code.

Each name that the file may use is bound to a stand-in that only records its arguments, so not even
NumPy's or SciPy's own constructors see the file's values. The arrays are built here, afterwards.
"""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from nearhop.errors import NearhopError


class _Record:
    arguments: tuple[Any, ...]
    state: Any

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Dense(_Record):
    def array(self) -> np.ndarray:
        _, shape, element, fortran, raw = self.state
        dtype = np.dtype(element.arguments[0]).newbyteorder(element.state[1])
        if dtype.kind not in "biuf":
            raise ValueError(f"it holds {dtype} and not numbers")
        raw = raw.encode("latin1") if isinstance(raw, str) else raw
        return np.frombuffer(raw, dtype).reshape(shape, order="F" if fortran else "C")


class _Sparse(_Record):
    def array(self) -> np.ndarray:
        rows, width = self.state["_shape"]
        starts, columns, values = (self.state[key].array() for key in ("indptr", "indices", "data"))
        if ((columns < 0) | (columns >= width)).any():
            raise ValueError("a column is out of range")
        dense = np.zeros(rows * width, values.dtype)
        np.add.at(dense, np.repeat(np.arange(rows) * width, np.diff(starts)) + columns, values)
        return dense.reshape(rows, width)


# Python 2's names, and those of a file saved again by Python 3.
_STAND_INS = {
    "numpy.core.multiarray._reconstruct": _Dense,
    "numpy._core.multiarray._reconstruct": _Dense,
    "numpy.ndarray": _Record,
    "numpy.dtype": _Record,
    "scipy.sparse.csr.csr_matrix": _Sparse,
    "scipy.sparse._csr.csr_matrix": _Sparse,
    "collections.defaultdict": lambda factory: {},
    "__builtin__.list": _Record,
    "builtins.list": _Record,
    "_codecs.encode": lambda text, encoding: text,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (found := _STAND_INS.get(f"{module}.{name}")) is None:
            raise NearhopError(
                f"it asks for {f'{module}.{name}'!r}, which could run code; "
                "use the publisher's file, or save the graph as an .npz"
            )
        return found


def unpickle(path: Path) -> Any:
    """A pickled array or CSR matrix as a dense array, or pickled dicts, lists and numbers."""
    with path.open("rb") as file:
        try:
            value = _Unpickler(file, encoding="latin1").load()
            return value.array() if isinstance(value, _Dense | _Sparse) else value
        except NearhopError as error:
            raise NearhopError(f"{path} is refused: {error}") from error
        except Exception as error:  # A damaged pickle can raise anything.
            cause = " ".join(str(error).split()) or type(error).__name__
            raise NearhopError(f"{path} is truncated or damaged ({cause}); replace it") from error
