"""Let a message call Flax modules, also under `init`, which creates their variables.

A variable made while the message is traced belongs to that trace, and would leak from it. So it is
taken out of its module, computed again in the caller's trace, and put back.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
from flax import linen
from flax.linen.module import _context as flax_context
from jax.extend import core


class MadeVariables:
    """The Linen variables that one message creates or sets. Make it in the caller's trace."""

    def __init__(self) -> None:
        self._outer = _current_trace()
        self._places: list[tuple[dict[str, Any], str]] = []

    @contextmanager
    def taken(self) -> Iterator[list[Any]]:
        """Gives a list that, afterwards, holds each variable with a value of the current trace."""
        values: list[Any] = []
        modules, inner = [flax_context.module_stack[-1]], _current_trace()

        def watch(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
            modules.append(context.module)
            # Flax runs `setup` at a module's first use, and the module keeps what it computes.
            trace = self._outer if context.method_name == "setup" else _current_trace()
            with core.set_current_trace(trace):
                return call(*args, **kwargs)

        with linen.intercept_methods(watch):
            yield values
        roots = {id(m.scope.root): m.scope.root for m in modules if m and m.scope}
        for root in roots.values():
            values += self._take(root.mutable_variables(), inner)

    def put_back(self, values: Sequence[Any]) -> None:
        for (holder, name), value in zip(self._places, values, strict=True):
            holder[name] = value

    def _take(self, holder: Any, trace: Any) -> Iterator[Any]:
        for name, value in holder.items():
            if isinstance(value, dict):
                yield from self._take(value, trace)
            elif any(getattr(leaf, "_trace", None) is trace for leaf in jax.tree.leaves(value)):
                self._places.append((holder, name))
                holder[name] = None
                yield value


def _current_trace() -> Any:
    with core.take_current_trace() as trace:
        return trace
