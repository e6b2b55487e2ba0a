"""A sweep in plain JAX: the specification of the other back ends, and the path for TPUs.

Edges are taken a chunk at a time, so memory does not grow with edges x width. Shapes are static,
segment ids are sorted, and there is no custom call or host callback.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from nearhop.kernels.dataflow import EDGE, SHARED
from nearhop.kernels.layout import PADDING, Layout
from nearhop.kernels.reducers import identity
from nearhop.kernels.spec import NEIGHBOUR, ROW, Sweep

CHUNK_ELEMENTS = {"cpu": 2**18, "other": 2**25}
"""The size of a chunk's widest value: what stays in a CPU's cache, or fills an accelerator."""


class _Slots(NamedTuple):
    position: jax.Array  # sorted
    neighbour: jax.Array
    edge: jax.Array
    live: jax.Array


def run(
    sweep: Sweep,
    layout: Layout,
    loops: jax.Array,
    operands: Sequence[jax.Array],
    edges: int,
    platform: str,
) -> list[jax.Array]:
    rows, inputs = len(layout.order), sweep.flow.inputs
    varying = [node for node in sweep.flow.nodes if node.scopes - {SHARED}]
    widest = max(1, *(node.size for node in (*varying, *sweep.flow.outputs)))
    size = max(16, CHUNK_ELEMENTS["cpu" if platform == "cpu" else "other"] // widest)
    lists = [_in_chunks(slots, size, rows) for slots in _slots(sweep, layout, loops)]
    others = sweep.results(rows, edges)[len(sweep.row_results) :]
    extras = [jnp.zeros(other.shape, other.dtype) for other in others]

    def outputs(slot: _Slots) -> list[jax.Array]:
        at = {ROW: _take(layout.order, slot.position), NEIGHBOUR: slot.neighbour, EDGE: slot.edge}
        values = (
            array if SHARED in node.scopes else _take(array, at[node.params["scope"]])
            for node, array in zip(inputs, operands, strict=True)
        )
        return sweep.flow(*(_as(v, node.dtype) for v, node in zip(values, inputs, strict=True)))

    def fold(op: str, term: Callable[..., Any], *known: Any) -> Any:
        def one_edge(slot: _Slots) -> Any:
            values = outputs(slot)
            state = sweep.reducer.lift(values[: sweep.reduced])
            terms = term(state, *jax.tree.map(lambda a: _take(a, slot.position), known))
            return jax.tree.map(
                lambda v: jnp.where(slot.live, v, identity(op, v.dtype)),
                (terms, values[sweep.reduced :]),
            )

        def one_chunk(carry: Any, chunk: _Slots) -> Any:
            def combine(total: jax.Array, values: jax.Array) -> jax.Array:
                update = getattr(total.at[chunk.position], "add" if op == "sum" else op)
                return update(values, indices_are_sorted=True, mode="drop")

            terms, rest = jax.vmap(one_edge)(chunk)
            target = jnp.where(chunk.live, chunk.edge, edges)
            rest = [
                old.at[target].set(new, mode="drop") if i < sweep.mapped else old + new.sum(0)
                for i, (old, new) in enumerate(zip(carry[1], rest, strict=True))
            ]
            return (jax.tree.map(combine, carry[0], terms), rest), None

        like = jax.eval_shape(one_edge, jax.tree.map(lambda a: a[0, 0], lists[0]))[0]
        totals = jax.tree.map(lambda s: jnp.full((rows, *s.shape), identity(op, s.dtype)), like)
        carry = totals, extras
        for chunks in lists:
            carry, _ = jax.lax.scan(one_chunk, carry, chunks)
        extras[:] = carry[1]  # there are extras only beside the sum, which folds once
        return carry[0]

    state = sweep.reducer.merge(fold)
    positions = jnp.zeros_like(layout.order).at[layout.order].set(jnp.arange(rows, dtype="int32"))
    results = jax.vmap(sweep.finish, axis_size=rows)(state)
    return [*(_take(result, positions) for result in results), *extras]


def _slots(sweep: Sweep, layout: Layout, loops: jax.Array) -> list[_Slots]:
    """The layout's edges, and then the added ones."""
    rows, count = len(layout.order), max(1, len(layout.neighbours) - PADDING)
    position = jnp.zeros(count, "int32").at[layout.offsets[1:]].add(1, mode="drop").cumsum()
    own = _Slots(position, layout.neighbours[:count], layout.edges[:count], position < rows)
    if not sweep.loops:
        return [own]
    neighbour, edge = _take(loops, layout.order).T
    if sweep.drop:
        own = own._replace(live=own.live & (own.neighbour != _take(neighbour, position)))
    return [own, _Slots(jnp.arange(rows, dtype="int32"), neighbour, edge, neighbour >= 0)]


def _in_chunks(slots: _Slots, size: int, rows: int) -> _Slots:
    chunks = -(-len(slots.live) // size)
    size = -(-len(slots.live) // chunks)

    def chunked(array: jax.Array, fill: int) -> jax.Array:
        return jnp.pad(array, (0, chunks * size - len(array)), constant_values=fill).reshape(
            -1, size
        )

    return _Slots(*map(chunked, slots, (rows, 0, 0, False)))


def _take(array: jax.Array, index: jax.Array) -> jax.Array:
    return array.at[index].get(mode="clip", wrap_negative_indices=False)


def _as(value: jax.Array, dtype: Any) -> jax.Array:
    return value if value.dtype == dtype else value.astype(dtype)
