"""A run's folder: writing it, and reading the trained model back.

config.yaml        the resolved config, with absolute paths and the model's exact arguments
environment.json   package versions, the user's git commit and the overrides
variables.msgpack  the Flax variables of the best validation epoch
result.json        the measurements; written last, so it marks a finished run
error.txt          in place of the last two, why training diverged
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from nearhop.cli.graphs import DataConfig
from nearhop.cli.models import build_model
from nearhop.cli.targets import Call
from nearhop.cli.typed import parse
from nearhop.errors import DivergedError, NearhopError

FORMAT_VERSION = 1

_CONFIG, _ENVIRONMENT = "config.yaml", "environment.json"
_VARIABLES, _RESULT, _ERROR = "variables.msgpack", "result.json", "error.txt"
_PARTIAL_RESULT = "result.json.partial"
_FILES = (_CONFIG, _ENVIRONMENT, _VARIABLES, _RESULT, _ERROR, _PARTIAL_RESULT)


@dataclass(frozen=True)
class SavedRun:
    """A finished run.

    Attributes:
        model, variables: For `model.apply(variables, x, blocks)`.
        features: The width of the `x` that it was trained on.
        data: The graph and its preprocessing, for `load_graph`. Replace `name` and `path` to
            treat another graph alike.
        config, result: The contents of config.yaml and result.json.
    """

    model: Any
    variables: dict[str, Any]
    features: int
    data: DataConfig
    config: dict[str, Any]
    result: dict[str, Any]


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Reserve `folder` for one run. A run that fails leaves nothing, unless it diverged."""
    try:
        if any((folder / name).exists() for name in _FILES):
            raise FileExistsError
        (folder / _CONFIG).touch(exist_ok=False)
    except FileExistsError:
        raise NearhopError(
            f"{folder} already has a run's files; remove them, or choose another hydra.run.dir "
            "(hydra.sweep.dir with -m)"
        ) from None
    except OSError as error:
        raise _unwritable(folder, error) from error
    try:
        yield
    except DivergedError as error:
        _write(folder / _ERROR, f"{error}\n".encode())
        raise
    except BaseException:
        if not (folder / _RESULT).exists():
            for name in _FILES:
                (folder / name).unlink(missing_ok=True)
        raise


def save_settings(folder: Path, config: dict[str, Any], environment: dict[str, Any]) -> None:
    _write(folder / _CONFIG, yaml.safe_dump(config, sort_keys=False).encode())
    _write(folder / _ENVIRONMENT, _json(environment))


def save_outcome(folder: Path, variables: Any, result: dict[str, Any]) -> None:
    """Finish the run. `result` must have `features`, the width of the input."""
    from flax import serialization

    _write(folder / _VARIABLES, serialization.to_bytes(variables))
    _write(folder / _PARTIAL_RESULT, _json({"format_version": FORMAT_VERSION} | result))
    os.replace(folder / _PARTIAL_RESULT, folder / _RESULT)


def open_run(folder: Path) -> SavedRun:
    """Read a finished run. This imports the model's class, as named in its config."""
    from flax import serialization

    if not (folder / _RESULT).is_file():
        raise NearhopError(f"{folder} has no {_RESULT}; give the folder of one finished run")
    with _reading(folder / _RESULT) as contents:
        result = json.loads(contents)
        version = result["format_version"]
        if version > FORMAT_VERSION:
            raise NearhopError(
                f"{folder} has format version {version}, and this nearhop reads up to "
                f"{FORMAT_VERSION}; upgrade nearhop"
            )
        features = result["features"]
    with _reading(folder / _CONFIG) as contents:
        config = yaml.safe_load(contents)
        model, data = config["model"], config["data"]
    with _reading(folder / _VARIABLES) as contents:
        variables = {**serialization.msgpack_restore(contents)}
    return SavedRun(
        model=build_model(parse(Call, model, "model")),
        variables=variables,
        features=features,
        data=parse(DataConfig, data, "data"),
        config=config,
        result=result,
    )


@contextmanager
def _reading(path: Path) -> Iterator[bytes]:
    try:
        yield path.read_bytes()
    except NearhopError:
        raise
    except (OSError, ValueError, LookupError, TypeError, yaml.YAMLError) as error:
        raise NearhopError(
            f"{path} is missing or damaged ({type(error).__name__}); restore it, or train again"
        ) from error


def _json(value: Any) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()


def _write(path: Path, contents: bytes) -> None:
    try:
        path.write_bytes(contents)
    except OSError as error:
        raise _unwritable(path, error) from error


def _unwritable(path: Path, error: OSError) -> NearhopError:
    return NearhopError(
        f"cannot write to {path}: {error.strerror}; mend that, or choose another hydra.run.dir"
    )
