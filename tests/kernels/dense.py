"""The operator in float64 NumPy, a receiver at a time, with derivatives worked out on paper."""

import jax
import numpy as np

REDUCERS = ("sum", "mean", "max", "min", "softmax")


def assert_close(got, expected, tolerance=2e-5):
    """Each array of two pytrees agrees to within `tolerance` of its largest finite magnitude."""
    assert jax.tree.structure(got) == jax.tree.structure(expected)
    for (path, a), b in zip(jax.tree.leaves_with_path(got), jax.tree.leaves(expected), strict=True):
        a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
        assert a.shape == b.shape, path
        scale = np.abs(b[np.isfinite(b)]).max(initial=1)
        np.testing.assert_allclose(a, b, 0, tolerance * scale, err_msg=jax.tree_util.keystr(path))


def segment_sum(values, ids, count):
    total = np.zeros((count, *np.shape(values)[1:]))
    np.add.at(total, ids, values)
    return total


def shares(reducer, receivers, values, logits=None):
    """The weight that each element of each edge's values has in its receiver's result."""
    weights = np.ones(values.shape)
    for receiver in np.unique(receivers):
        mine = receivers == receiver
        if reducer in ("max", "min"):
            weights[mine] = values[mine] == getattr(values[mine], reducer)(0)
        elif reducer == "softmax":
            p = np.exp(logits[mine] - logits[mine].max(0))
            weights[mine] = p.reshape(p.shape + (1,) * (values.ndim - p.ndim))
        if reducer != "sum":
            weights[mine] /= weights[mine].sum(0)
    return weights


def reduce(reducer, receivers, count, values, logits=None):
    values = np.asarray(values, np.float64)
    return segment_sum(shares(reducer, receivers, values, logits) * values, receivers, count)


def with_loops(loops, senders, receivers, count):
    """The edges with their self loops, and each one's row in [edge data, the loops' data]."""
    rows, nodes, own = np.arange(len(senders)), np.arange(count), senders == receivers
    if loops is None:
        return senders, receivers, rows
    kept = ~own if loops == "replace" else np.ones(len(rows), bool)
    added = np.setdiff1d(nodes, senders[own]) if loops == "missing" else nodes
    pairs = (senders, added), (receivers, added), (rows, len(rows) + added)
    return tuple(np.concatenate([old[kept], new]) for old, new in pairs)


def probe(reducer, a):
    """A message that reads both ends, the edge and a closed-over `a`."""

    def message(x, y, w):
        values = (w * x + y) * a
        return (x[0] * y[-1] + w, values) if reducer == "softmax" else values

    return message


def probe_inputs(rng, num_senders, num_receivers, edges, width):
    """(x, y, w, a, cotangent), on a grid so coarse that every message is exact in 8 bits."""
    x, y, g = (
        rng.integers(-8, 9, (rows, width)) / 4
        for rows in (num_senders, num_receivers, num_receivers)
    )
    return x, y, rng.integers(-4, 5, edges) / 2, rng.choice([-1, 0.5, 1, 2], width), g


def probe_answer(reducer, senders, receivers, x, y, w, a, g):
    """`probe` reduced, and the gradients of its product with `g` in x, y, w and a."""
    xe, ye, ge = x[senders], y[receivers], g[receivers]
    inner = w[:, None] * xe + ye
    p = shares(reducer, receivers, inner * a, xe[:, 0] * ye[:, -1] + w)
    out = segment_sum(p * inner * a, receivers, len(y))
    dy = p * ge * a
    dx, dw = dy * w[:, None], (dy * xe).sum(1)
    if reducer == "softmax":
        d_logit = (p * ge * (inner * a - out[receivers])).sum(1)
        dx[:, 0] += d_logit * ye[:, -1]
        dy[:, -1] += d_logit * xe[:, 0]
        dw += d_logit
    dx, dy = segment_sum(dx, senders, len(x)), segment_sum(dy, receivers, len(y))
    return out, (dx, dy, dw, (p * ge * inner).sum(0))
