"""Show what the compiler makes of a message."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any

import jax
import jax.numpy as jnp

from nearhop.errors import UnsupportedError
from nearhop.graph.block import Block, Message
from nearhop.kernels.dataflow import RECEIVER, SENDER, SHARED, Dataflow, Node, walk
from nearhop.kernels.message import trace_message
from nearhop.kernels.operator import check_block
from nearhop.kernels.passes.fuse import Stages
from nearhop.kernels.passes.nodes import home
from nearhop.kernels.reducers import reducer_named
from nearhop.kernels.staged import optimise
from nearhop.kernels.sweep import choose_backend, sweeps_in

_BEFORE_THE_LOOP = {SHARED: "once", SENDER: "for each sender", RECEIVER: "for each receiver"}


def explain(
    adj: Block,
    message: Message,
    src: Any = None,
    dst: Any = None,
    edge: Any = None,
    reduce: str = "sum",
    kernel: str = "auto",
) -> str:
    """Print, and return, how `propagate` would run with these arguments. Nothing is run.

    It lists the message's dataflow graph as written and after the passes, with the shapes of one
    edge's values; then the back end of each pass over the edges, with the reason for a fallback.
    The backward passes are those for the gradients of every input and closed-over array.
    """
    check_block(adj)
    forward, backward = _programs(adj, message, (src, dst, edge), reduce, kernel)
    flow = trace_message(message, src, dst, edge, reducer_named(reduce)).flow
    platform = jax.default_backend()
    sections = {
        "Inputs": [f"{node.params['name']}: {_type(node)}" for node in flow.inputs],
        "As written": _as_written(flow),
        "After the passes": _by_stage(optimise(flow)),
        f"Back end on {platform}": [
            f"forward: {_backends(forward, platform)}",
            f"backward: {_backends(backward, platform)}",
        ],
    }
    text = "\n".join(line for title, lines in sections.items() for line in _under(title, lines))
    print(text)
    return text


def _programs(
    adj: Block, message: Message, data: tuple[Any, Any, Any], reduce: str, kernel: str
) -> tuple[Any, Any]:
    """The jaxprs of the call and of its backward pass alone."""
    forward = jax.make_jaxpr(partial(adj.propagate, message, reduce=reduce, kernel=kernel))(*data)

    def run(consts: Sequence[Any], args: Sequence[Any]) -> list[jax.Array]:
        results = jax.core.eval_jaxpr(forward.jaxpr, consts, *args)
        return [value for value in results if jnp.issubdtype(value.dtype, jnp.floating)]

    results, pull_back = jax.eval_shape(
        lambda *args: jax.vjp(run, *args), list(forward.consts), jax.tree.leaves(data)
    )
    return forward, jax.make_jaxpr(lambda function, g: function(g))(pull_back, results)


def _backends(program: Any, platform: str) -> str:
    choices = []
    for sweep, kernel in sweeps_in(program):
        try:
            backend, reason = choose_backend(sweep, kernel, platform)
        except UnsupportedError as error:
            backend, reason = "an error", str(error)
        choices.append(f"{backend}, because {reason}" if reason else backend)
    if not choices:
        return "no pass over the edges"
    passes = "1 pass" if len(choices) == 1 else f"{len(choices)} passes"
    return f"{passes} over the edges: {'; '.join(dict.fromkeys(choices))}"


def _as_written(flow: Dataflow) -> list[str]:
    listing = _Listing()
    return [*listing.lines(flow.outputs), listing.result(flow.outputs)]


def _by_stage(stages: Stages) -> list[str]:
    listing, lines = _Listing(), []
    hoisted = [node for node in walk(stages.before) if node.scopes]
    for end, title in _BEFORE_THE_LOOP.items():
        lines += _under(title, listing.lines(node for node in hoisted if home(node) == end))
    lines += _under("for each edge, in one loop", listing.lines(stages.reductions))
    lines += _under("then for each receiver", listing.lines(stages.after))
    return [*lines, listing.result(stages.after)]


class _Listing:
    """Numbers the values of a graph, and writes each one's line the first time it is needed."""

    def __init__(self) -> None:
        self._names: dict[Node, str] = {}
        self._numbers = count(1)

    def lines(self, roots: Iterable[Node]) -> Iterator[str]:
        for node in walk(roots):
            if node in self._names:
                continue
            args = [self._names[arg] for arg in node.args]
            if node.op == "input":
                self._names[node] = node.params["name"]
            elif node.op == "constant" and not node.shape:
                self._names[node] = str(node.params["value"])
            elif node.op == "load":
                self._names[node] = args[0]
            else:
                self._names[node] = name = f"v{next(self._numbers)}"
                yield f"{name}: {_type(node)} = {_operation(node)}({', '.join(args)})"

    def result(self, outputs: Sequence[Node]) -> str:
        return f"return {', '.join(self._names[node] for node in outputs)}"


def _operation(node: Node) -> str:
    if node.op == "reduce":
        return f"{node.params['reducer'].name}_over_edges"
    if "call_jaxpr" in node.params:  # a function with its own derivative, such as relu
        return str(node.params["call_jaxpr"].jaxpr.debug_info.func_name)
    return node.op


def _type(node: Node) -> str:
    return f"{node.dtype}[{','.join(map(str, node.shape))}]"


def _under(title: str, lines: Iterable[str]) -> list[str]:
    indented = [f"  {line}" for line in lines]
    return [f"{title}:", *indented] if indented else []
