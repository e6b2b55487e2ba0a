"""The dataflow graph of a function of one edge: its jaxpr, in a form that is easy to rewrite."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from nearhop.kernels.moves import CALLS, PLAIN_CALLS

# What a value varies with. SHARED values are the same for every edge, but not constant.
SENDER, RECEIVER, EDGE, SHARED = "sender", "receiver", "edge", "shared"


@dataclass(frozen=True, eq=False)
class Node:
    """One edge's value: result number `result` of a JAX primitive, an "input" or a "constant"."""

    op: str
    shape: tuple[int, ...]
    dtype: Any
    args: tuple["Node", ...] = ()
    params: Mapping[str, Any] = field(default_factory=dict)
    primitive: core.Primitive | None = None
    result: int = 0
    scopes: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        # Found on demand, these would take a recursion as deep as the message is long.
        own = self.params.get("scope")
        scopes = [own] if own else (scope for arg in self.args for scope in arg.scopes)
        object.__setattr__(self, "scopes", frozenset(scopes))

    def __repr__(self) -> str:
        return f"Node({self.op}, {self.shape}, {self.dtype})"

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def struct(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(self.shape, self.dtype)

    def key(self, number: Callable[["Node"], Hashable]) -> Hashable:
        """Equal for nodes that compute the same thing, given a numbering of their arguments."""
        params = tuple(
            (name, value.tobytes() if isinstance(value, np.ndarray) else value)
            for name, value in self.params.items()
        )
        return self.op, self.shape, self.dtype, tuple(map(number, self.args)), params, self.result


@dataclass(frozen=True, eq=False)
class Dataflow:
    """A function from `inputs` to `outputs`. Two with the same structure are equal."""

    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]

    @cached_property
    def nodes(self) -> list[Node]:
        """The inputs, then all that the outputs need, each after its arguments."""
        return walk(self.inputs + self.outputs)

    @cached_property
    def _structure(self) -> Hashable:
        number = {node: i for i, node in enumerate(self.nodes)}.__getitem__
        return tuple(node.key(number) for node in self.nodes), tuple(map(number, self.outputs))

    def __hash__(self) -> int:
        return hash(self._structure)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dataflow) and self._structure == other._structure

    def __call__(self, *values: Any) -> list[jax.Array]:
        return evaluate(self.outputs, dict(zip(self.inputs, values, strict=True)))

    def rewrite(self, rule: Callable[[Node], Node]) -> "Dataflow":
        """Replace each node, arguments first, by `rule` of it."""
        new = {node: node for node in self.inputs}
        for node in self.nodes[len(self.inputs) :]:
            new[node] = rule(replace(node, args=tuple(new[arg] for arg in node.args)))
        return Dataflow(self.inputs, tuple(new[node] for node in self.outputs))


def new_input(scope: str, like: Any, name: str = "") -> Node:
    """An input with the shape and type of `like`, which is one edge's value."""
    return Node("input", tuple(like.shape), like.dtype, params={"scope": scope, "name": name})


def constant(value: Any, dtype: Any = None) -> Node:
    value = np.asarray(value, dtype)
    return Node("constant", value.shape, value.dtype, params={"value": value})


def walk(roots: Iterable[Any], stop: Callable[[Any], bool] = lambda _: False) -> list[Any]:
    """All that `roots` reach through `.args`, arguments first, looking behind nothing in `stop`."""
    done: dict[Any, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready or stop(node):
            done[node] = None
        elif node not in done:
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))
    return list(done)


def substituted(tree: Any, replacements: Mapping[Node, Node]) -> Any:
    """A pytree of nodes, computed from the `replacements` of some of the nodes behind it."""
    new = dict(replacements)
    for node in walk(jax.tree.leaves(tree), replacements.__contains__):
        if node not in new:
            new[node] = replace(node, args=tuple(new[a] for a in node.args)) if node.args else node
    return jax.tree.map(new.get, tree)


def evaluate(outputs: Sequence[Node], known: Mapping[Node, Any]) -> list[jax.Array]:
    """Compute `outputs` with JAX from the values of the `known` nodes."""
    values = dict(known)
    for node in walk(outputs, known.__contains__):
        if node in known:
            continue
        if node.primitive is None:
            values[node] = jax.numpy.asarray(node.params["value"])
        else:
            params = node.primitive.get_bind_params(dict(node.params))
            value = node.primitive.bind(*(values[arg] for arg in node.args), **params)
            values[node] = value[node.result] if node.primitive.multiple_results else value
    return [values[node] for node in outputs]


def trace(
    function: Callable[..., Any],
    *args: Any,
    capture: Callable[[Any], Node] = constant,
    keep_derivatives: bool = False,
) -> Any:
    """Apply a JAX function to pytrees of nodes, giving a pytree of nodes.

    Arrays that `function` closes over become `capture` of them. Nested calls are inlined; those
    with a derivative rule of their own stay whole if `keep_derivatives` is set.
    """
    structs = jax.tree.map(lambda node: node.struct, args)
    # A new function each time: JAX would reuse a trace, and with it stale closed-over values.
    jaxpr, out = jax.make_jaxpr(lambda *rows: function(*rows), return_shape=True)(*structs)
    calls = PLAIN_CALLS if keep_derivatives else CALLS
    results = _inline(jaxpr, jax.tree.leaves(args), capture, calls)
    return jax.tree.unflatten(jax.tree.structure(out), results)


def _inline(
    closed: Any, args: Sequence[Node], capture: Callable[[Any], Node], calls: frozenset[str]
) -> list[Node]:
    jaxpr = getattr(closed, "jaxpr", closed)
    nodes = dict(zip(jaxpr.constvars, map(capture, getattr(closed, "consts", ())), strict=True))
    nodes.update(zip(jaxpr.invars, args, strict=True))

    def read(atom: Any) -> Node:
        aval = atom.aval
        return constant(atom.val, aval.dtype) if isinstance(atom, core.Literal) else nodes[atom]

    for eqn in jaxpr.eqns:
        op, params, inputs = eqn.primitive.name, eqn.params, tuple(map(read, eqn.invars))
        if op in calls:
            results = _inline(params.get("jaxpr") or params["call_jaxpr"], inputs, capture, calls)
        elif op == "tall_product":  # On one edge, it is a product like any other.
            product = partial(jnp.tensordot, axes=(1 - params["transposed"], 0))
            traced = jax.make_jaxpr(product)(*(atom.aval for atom in eqn.invars))
            results = _inline(traced, inputs, capture, calls)
        else:
            if op == "dot_general" and params["precision"] is None:
                # Left unsaid, GPUs and TPUs multiply float32 in fewer bits.
                params = {**params, "precision": (jax.lax.Precision.HIGHEST,) * 2}
            results = [
                Node(op, var.aval.shape, var.aval.dtype, inputs, params, eqn.primitive, i)
                for i, var in enumerate(eqn.outvars)
            ]
        nodes.update(zip(eqn.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]
