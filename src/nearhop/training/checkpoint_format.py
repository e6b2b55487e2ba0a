"""A checkpoint on disk: an orbax folder, named for its epoch, that appears whole or not at all.

It holds host arrays, so that it is tied to no devices: the state's leaves, the best epoch's
variables and the history. Its metadata has the version, what the run was, the best epoch's scores
and a digest of it all. orbax is slow to import, and a short run never needs it.
"""

import json
import math
import re
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np

from nearhop.data.fingerprint import fingerprint
from nearhop.errors import NearhopError
from nearhop.training.loop import Best, Epoch, Progress
from nearhop.training.step import State

VERSION = 1
_NAME = re.compile(r"epoch-(\d+)(\.orbax-checkpoint-tmp.*)?")


def latest(folder: Path) -> Path | None:
    names = (_NAME.fullmatch(path.name) for path in folder.glob("epoch-*"))
    whole = [int(name[1]) for name in names if name and not name[2]]
    return folder / f"epoch-{max(whole)}" if whole else None


def write(folder: Path, progress: Progress, identity: dict[str, Any]) -> None:
    """Save `progress`, and only then remove earlier checkpoints and the remains of killed saves."""
    best, path = progress.best, folder / f"epoch-{len(progress.history)}"
    history = [(e.loss, e.seconds, e.val_metric) for e in progress.history]
    arrays = {"history": np.array(history, np.float64)} | _by_name("state", progress.state)
    facts: dict[str, Any] = {"identity": identity, "best": None}
    if best is not None:
        arrays |= _by_name("best", best.variables)
        facts["best"] = [best.epoch, best.val_metric, best.test_metric, dict(best.other_metrics)]
    text = json.dumps(facts, default=float)
    metadata = {"version": VERSION, "facts": text, "digest": _digest(text, arrays)}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _checkpointer().save(path, arrays, custom_metadata=metadata)
    except (OSError, ValueError) as error:  # TensorStore raises ValueError for a full disk
        raise NearhopError(
            f"cannot save {path} ({str(error).partition(' [')[0]}); make room there, and resume"
        ) from error
    for old in folder.iterdir():
        if old != path and _NAME.fullmatch(old.name):
            shutil.rmtree(old, ignore_errors=True)


def read(path: Path, state: State, identity: dict[str, Any]) -> Progress:
    """The progress in `path`, laid out like `state`. Refused unless it was saved as `identity`."""
    facts, arrays = _verified(path)
    for what, value in identity.items():
        if facts["identity"][what] != value:
            raise NearhopError(
                f"{path} was saved with another {what}; resume with the same, or start a new run"
            )
    history = [
        Epoch(number, loss, seconds, None if math.isnan(val) else val, restored=True)
        for number, (loss, seconds, val) in enumerate(arrays["history"].tolist(), 1)
    ]
    best = None
    if facts["best"] is not None:
        epoch, val, test, others = facts["best"]
        best = Best(epoch, val, test, others, _tree("best", arrays, state.variables))
    return Progress(jax.tree.map(_placed, _tree("state", arrays, state), state), best, history)


def _verified(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    checkpointer = _checkpointer()
    try:
        metadata = checkpointer.metadata(path).custom_metadata
        if metadata["version"] > VERSION:
            raise NearhopError(
                f"{path} has format version {metadata['version']}, and this nearhop reads up to "
                f"{VERSION}; upgrade nearhop"
            )
        arrays = checkpointer.restore(path)
        if _digest(metadata["facts"], arrays) != metadata["digest"]:
            raise ValueError("the digest differs")
    except NearhopError:
        raise
    except Exception as error:  # orbax and TensorStore have no type of their own for damage
        raise NearhopError(
            f"the checkpoint {path} is damaged; restore it, or remove it to train from the start"
        ) from error
    return json.loads(metadata["facts"]), arrays


def _checkpointer() -> Any:
    """One that waits for no other process."""
    import orbax.checkpoint as ocp

    here = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(here, {here}, f"nearhop-{here}")
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    return fingerprint([text, sorted(arrays.items())])


def _by_name(part: str, tree: Any) -> dict[str, np.ndarray]:
    """orbax refuses empty arrays, and their shapes say all there is."""
    leaves = (jax.random.key_data(v) if _is_key(v) else v for v in jax.tree.leaves(tree))
    return {f"{part}_{i}": np.asarray(leaf) for i, leaf in enumerate(leaves) if leaf.size}


def _tree(part: str, arrays: dict[str, np.ndarray], like: Any) -> Any:
    leaves, structure = jax.tree.flatten(like)
    saved = (
        arrays[f"{part}_{i}"] if leaf.size else np.empty(leaf.shape, leaf.dtype)
        for i, leaf in enumerate(leaves)
    )
    return jax.tree.unflatten(structure, saved)


def _placed(saved: Any, like: jax.Array) -> jax.Array:
    if _is_key(like):
        saved = jax.random.wrap_key_data(saved, impl=jax.random.key_impl(like))
    return jax.device_put(saved, like.sharding)


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
