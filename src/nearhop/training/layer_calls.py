"""Find out how a model calls its `layer` method, so that each call can be made alone."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import flax.linen as nn
import jax

from nearhop.graph.block import Block
from nearhop.graph.validation import is_traced
from nearhop.training.batch import Batch, apply_model

_Role = Enum("_Role", ["X", "BLOCK", "EDGES"])


@dataclass(frozen=True)
class LayerCall:
    """One call of `model.layer`, with a mark in place of each argument that holds the graph."""

    model: nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self, variables: Any, x: Any, block: Block, edges: Any) -> jax.Array:
        given = {_Role.X: x, _Role.BLOCK: block, _Role.EDGES: edges}
        args, kwargs = _mapped(
            lambda value: given[value] if isinstance(value, _Role) else value,
            self.args,
            self.kwargs,
        )
        mutable = [name for name in variables if name != "params"]
        return self.model.apply(variables, *args, method="layer", mutable=mutable, **kwargs)[0]


class Seen(NamedTuple):
    """A call of `layer(i, x, block, ...)` as it happened."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any

    @property
    def x(self) -> Any:
        return self.args[1] if len(self.args) > 1 else self.kwargs.get("x")


def watch_layers(model: nn.Module, variables: Any, batch: Batch) -> tuple[Any, list[Seen]]:
    """The model's outputs in evaluation, and the calls of its own `layer` on the way."""
    seen: list[Seen] = []
    inside = False

    def watch(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        nonlocal inside
        if inside or context.method_name != "layer" or context.module.path:
            return method(*args, **kwargs)
        inside = True  # An override that calls `super().layer` is one call.
        seen.append(Seen(args, kwargs, method(*args, **kwargs)))
        inside = False
        return seen[-1].result

    with nn.intercept_methods(watch):
        return apply_model(model, variables, batch, train=False)[0], seen


def layer_calls(model: nn.Module, variables: Any, batch: Batch) -> list[LayerCall]:
    """The calls that the model consists of, or none if its `__call__` does more than chain them.

    The test is exact and runs nothing: as it is traced, each call must be given the very result
    of the one before, and nothing else that is computed, and the model must return the last.
    """
    calls: list[LayerCall] = []

    def trace(variables: Any, batch: Batch) -> None:
        outputs, seen = watch_layers(model, variables, batch)
        *inputs, last = batch.x, *(call.result for call in seen)
        marked = [_marked(call, x, batch) for call, x in zip(seen, inputs, strict=True)]
        if outputs is last and not is_traced(marked):
            calls.extend(LayerCall(model, *arguments) for arguments in marked)

    jax.eval_shape(trace, variables, batch)
    return calls


def _marked(call: Seen, x: Any, batch: Batch) -> tuple[tuple[Any, ...], dict[str, Any]]:
    roles = {id(x): _Role.X, id(batch.edges): _Role.EDGES}
    roles |= {id(block): _Role.BLOCK for block in batch.blocks}
    return _mapped(lambda value: roles.get(id(value), value), call.args, call.kwargs)


def _mapped(
    change: Callable[[Any], Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return tuple(map(change, args)), {name: change(value) for name, value in kwargs.items()}
