"""A run's folder: writing it, and reading the trained model back.

environment.json   the command line, package versions, the user's git commit, the data's fingerprint
config.yaml        the resolved config, with absolute paths and the model's exact arguments
checkpoints/       the latest checkpoint, if the run took long enough or was interrupted
variables.msgpack  the Flax variables of the best validation epoch
result.json        the measurements; written last, so it marks a finished run
error.txt          in place of the last two, why the run failed
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from nearhop.cli import events
from nearhop.cli.graphs import DataConfig
from nearhop.cli.job import Job
from nearhop.cli.models import build_model
from nearhop.cli.provenance import provenance
from nearhop.cli.targets import Call
from nearhop.cli.typed import parse
from nearhop.errors import DivergedError, NearhopError

FORMAT_VERSION = 1

CHECKPOINTS = "checkpoints"
_CONFIG, _ENVIRONMENT = "config.yaml", "environment.json"
_VARIABLES, _RESULT, _ERROR = "variables.msgpack", "result.json", "error.txt"
_FILES = (
    _CONFIG,
    _ENVIRONMENT,
    _VARIABLES,
    _RESULT,
    _ERROR,
    events.FILE,
    "graph.json",
    "split.csv",
)
_OF_OTHER_COMMANDS = {"profile.json", "projection.json"}
_LOCK = ".nearhop-lock"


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
def claimed(job: Job) -> Iterator[None]:
    """Reserve the job's folder, and record its command there at once, so that it can be resumed.

    A single new run that fails leaves nothing, unless it diverged or has a checkpoint.
    """
    folder = job.folder
    with _locked(folder):
        fresh = not _is_taken(folder)
        if not fresh and not job.resume:
            raise NearhopError(
                f"{folder} already has a run's files; go on with resume={job.sweep or folder}, or "
                "choose another hydra.run.dir (hydra.sweep.dir with -m)"
            )
        if fresh:
            _write(folder / _ENVIRONMENT, _json(provenance(job)))
        try:
            yield
        except Exception as error:
            if isinstance(error, DivergedError) or (fresh and job.sweep):
                _write(folder / _ERROR, f"{_cause(error)}\n".encode())
            elif fresh and not is_finished(folder) and not (folder / CHECKPOINTS).exists():
                discard(folder)
            raise


def record_failure(job: Job, error: Exception) -> bool:
    """Leave word of a sweep's run that failed before its claim. True if the folder says so."""
    with suppress(NearhopError):
        if not _is_taken(job.folder):
            _write(job.folder / _ENVIRONMENT, _json(provenance(job)))
            _write(job.folder / _ERROR, f"{_cause(error)}\n".encode())
    return read_error(job.folder) == _cause(error)


def discard(folder: Path) -> None:
    for name in _FILES:
        (folder / name).unlink(missing_ok=True)


def save_settings(folder: Path, config: dict[str, Any], fingerprint: str) -> None:
    """Begin or resume training. A finished run stays as it is until it has a new outcome."""
    if not is_finished(folder):
        environment = (read_environment(folder) or {}) | {"data_fingerprint": fingerprint}
        _write(folder / _ENVIRONMENT, _json(environment))
        _write(folder / _CONFIG, _yaml(config))
        (folder / _ERROR).unlink(missing_ok=True)


def save_outcome(
    folder: Path, config: dict[str, Any], variables: Any, result: dict[str, Any]
) -> None:
    """Finish the run. `result` must have `features`, the width of the input."""
    from flax import serialization

    if is_finished(folder):
        (folder / _RESULT).unlink()
        _write(folder / _CONFIG, _yaml(config))
    _write(folder / _VARIABLES, serialization.to_bytes(variables))
    _write(folder / _RESULT, _json({"format_version": FORMAT_VERSION} | result))


def find_runs(folder: Path) -> list[Path]:
    """The training runs in or under `folder`, finished or not, with 2 before 10."""
    runs = []
    for parent, children, names in os.walk(folder):
        if {_ENVIRONMENT, _RESULT, _ERROR} & set(names) and not _OF_OTHER_COMMANDS & set(names):
            runs.append(Path(parent))
        children[:] = sorted(set(children) - {CHECKPOINTS}, key=lambda name: (len(name), name))
        children[:] = [name for name in children if not name.startswith(".")]
    return runs


def has_begun(folder: Path) -> bool:
    """Whether the run got as far as reading its data."""
    return (folder / _CONFIG).is_file()


def is_finished(folder: Path) -> bool:
    return (folder / _RESULT).is_file()


def read_environment(folder: Path) -> dict[str, Any] | None:
    if not os.path.isfile(folder / _ENVIRONMENT):
        return None
    with _reading(folder / _ENVIRONMENT) as contents:
        environment = json.loads(contents)
        return environment | {"overrides": list(environment["overrides"])}


def read_config(folder: Path) -> dict[str, Any] | None:
    if not has_begun(folder):
        return None
    with _reading(folder / _CONFIG) as contents:
        config = {"precision": "float32"} | yaml.safe_load(contents)  # not every run names one
        return config | {section: dict(config[section]) for section in ("model", "data", "train")}


def read_result(folder: Path) -> dict[str, Any]:
    with _reading(folder / _RESULT) as contents:
        result = json.loads(contents)
        version = result["format_version"]
        if version > FORMAT_VERSION:
            raise NearhopError(
                f"{folder} has format version {version}, and this nearhop reads up to "
                f"{FORMAT_VERSION}; upgrade nearhop"
            )
        return result | {key: result[key] for key in ("features", "metric", "val_metric")}


def read_error(folder: Path) -> str | None:
    with suppress(OSError):
        return (folder / _ERROR).read_text("utf-8", "replace").strip()
    return None


def open_run(folder: Path) -> SavedRun:
    """Read a finished run. This imports the model's class, as named in its config."""
    from flax import serialization

    if not is_finished(folder):
        raise NearhopError(f"{folder} has no {_RESULT}; give the folder of one finished run")
    result, config = read_result(folder), read_config(folder)
    if config is None:
        raise NearhopError(f"{folder / _CONFIG} is missing or damaged; restore it, or train again")
    with _reading(folder / _VARIABLES) as contents:
        variables = {**serialization.msgpack_restore(contents)}
    return SavedRun(
        model=build_model(parse(Call, config["model"], "model")),
        variables=variables,
        features=result["features"],
        data=parse(DataConfig, config["data"], "data"),
        config=config,
        result=result,
    )


def _is_taken(folder: Path) -> bool:
    return any((folder / name).exists() for name in (*_FILES, CHECKPOINTS))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system releases the lock when its process dies, so a killed run can be resumed."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise NearhopError(
            f"another process is training in {folder}; wait for it, or choose another hydra.run.dir"
        ) from None
    except OSError as error:
        raise _unwritable(folder, error) from error
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()


def _cause(error: Exception) -> str:
    text = str(error) if isinstance(error, NearhopError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())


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


def _yaml(config: dict[str, Any]) -> bytes:
    return yaml.safe_dump(config, sort_keys=False).encode()


def _write(path: Path, contents: bytes) -> None:
    """The file appears whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(contents)
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise _unwritable(path, error) from error


def _unwritable(path: Path, error: OSError) -> NearhopError:
    return NearhopError(
        f"cannot write to {path}: {error.strerror}; mend that, or choose another hydra.run.dir"
    )
