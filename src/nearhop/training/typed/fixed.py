"""The batches of a typed graph that is trained all at once, pruned where that is exact."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from nearhop.errors import NearhopError
from nearhop.nn.rgcn import RGCN
from nearhop.training.batch import Batch
from nearhop.training.fixed import first_states, fixed_batch_trainer
from nearhop.training.loop import Trainer
from nearhop.training.pruned import Batches
from nearhop.training.setup import Setup
from nearhop.training.step import State
from nearhop.training.typed.metapaths import Metapaths
from nearhop.training.typed.placement import Placement
from nearhop.training.typed.relations import Relations


def why_unpruned(setup: Setup) -> str | None:
    """Why "auto" cannot prune, or None. An explicit choice that cannot be honoured is refused."""
    if setup.prune == "backward" or setup.paths != "prepared":
        choice = "prune=backward" if setup.prune == "backward" else f"paths={setup.paths}"
        raise NearhopError(f"a typed graph is pruned once, in both passes; leave {choice} out")
    why = _why_inexact(setup.model)
    if why and setup.prune == "both":
        raise NearhopError(f"prune=both could change the result, as {why}; use prune=auto")
    return why


def _why_inexact(model: Any) -> str | None:
    if getattr(model, "couples_rows", False):
        return "the model takes a mean over all nodes"
    return None if type(model) is RGCN else "RGCN is the one typed model known to stay exact"


def for_inference(model: Any, source: Relations | Metapaths, placement: Placement) -> Batch:
    """As `whole`, but without what cannot reach any target node, where that is exact."""
    if isinstance(source, Metapaths) or _why_inexact(model):
        return whole(model, source, placement)
    targets = np.arange(source.nodes.targets)
    return source.batch(source.near(targets, model.hops), targets, placement)


def whole(model: Any, source: Relations | Metapaths, placement: Placement) -> Batch:
    """Everything, with `rows` for all the target nodes."""
    if isinstance(source, Metapaths):
        return source.batch(model.hops, placement)
    return source.batch(source.everything(model.hops), np.arange(source.nodes.targets), placement)


def fixed_batches(
    setup: Setup, source: Relations | Metapaths, placement: Placement, why: str | None
) -> Batches:
    """In NumPy's arrays. `why` is the answer of `why_unpruned`."""
    task, layers = setup.task, setup.model.hops
    examples = {"training": task.train, "evaluation": task.held_out}
    notes = source.notes if isinstance(source, Metapaths) else ()
    if isinstance(source, Relations) and not why and setup.prune != "none":
        hops = {part: source.near(nodes, layers) for part, nodes in examples.items()}
        batches = [source.batch(hops[part], nodes, placement) for part, nodes in examples.items()]
        mode, kept = "both", {part: source.kept(hops[part]) for part in examples}
    else:
        batch = whole(setup.model, source, placement)
        batches = [replace(batch, rows=batch.rows[nodes]) for nodes in examples.values()]
        shares = [{"nodes": 1.0, "edges": 1.0}] * layers
        mode, kept = "none", dict.fromkeys(examples, shares)
        notes += (f"Training is not pruned, as {why}.",) * (setup.prune == "auto")
    return Batches(replace(batches[0], labels=task.train_labels), batches[1], mode, kept, notes)


def one_device(setup: Setup, batches: Batches) -> tuple[Trainer, State]:
    # An array that several blocks, or both batches, share is copied once.
    both = batches.training, batches.evaluation
    copies = jax.device_put({id(leaf): leaf for leaf in jax.tree.leaves(both)})
    training, evaluation = jax.tree.map(lambda leaf: copies[id(leaf)], both)
    start = first_states(setup, training)
    state = start(setup.seed)
    placed = replace(batches, training=training, evaluation=evaluation)
    return replace(fixed_batch_trainer(setup, placed, state), restart=start), state
