"""Every layer on a dense matrix of edge counts, as a function of its Flax parameters."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np


@dataclass(frozen=True)
class Edges:
    senders: np.ndarray
    receivers: np.ndarray
    shape: tuple[int, int]  # senders, receivers

    def matrix(self, weights=1.0):
        """[i, j] is the total weight of the edges from j to i."""
        return jnp.zeros(self.shape[::-1]).at[self.receivers, self.senders].add(weights)


def awkward_edges(senders=13, receivers=13, seed=0):
    """Directed edges with a duplicate, a self loop and a receiver (the last) that has none."""
    rng = np.random.default_rng(seed)
    pairs = rng.integers(0, (senders, receivers - 1), (40, 2))
    pairs = np.concatenate([pairs[pairs[:, 0] != pairs[:, 1]], [[1, 1], [0, 2], [0, 2]]])
    return Edges(pairs[:, 0], pairs[:, 1], (senders, receivers))


def ends(x):
    return x if isinstance(x, tuple) else (x, x)


def linear(p, x):
    return x @ p["kernel"] + p.get("bias", 0)


def gcn(layer, p, x, edges, weights=1.0):
    a = edges.matrix(weights)
    if layer.self_loops:
        a += jnp.diag(jnp.diag(edges.matrix()) == 0)
    degree = a.sum(1)
    scale = (degree > 0) / jnp.sqrt(degree + (degree == 0))
    return (scale[:, None] * a * scale) @ linear(p["linear"], x) + p["bias"]


def sage(layer, p, x, edges):
    a, (src, dst) = edges.matrix(), ends(x)
    mean = a @ src / jnp.maximum(a.sum(1, keepdims=True), 1)
    return linear(p["neighbours"], mean) + linear(p["root"], dst)


def perceptron(layer, p, total, dst):
    inner = linear(p["inner"], total + (1 + p.get("eps", layer.eps)) * dst)
    return linear(p["outer"], jnp.maximum(inner, 0))


def gin(layer, p, x, edges):
    src, dst = ends(x)
    return perceptron(layer, p, edges.matrix() @ src, dst)


def gine(layer, p, x, edges, features):
    src, dst = ends(x)
    features = linear(p["edge"], features) if "edge" in p else features
    incidence = np.eye(edges.shape[1])[edges.receivers].T
    return perceptron(layer, p, incidence @ jnp.maximum(src[edges.senders] + features, 0), dst)


def heads(layer, p, x):
    return linear(p, x).reshape(len(x), layer.heads, layer.features)


def attend(layer, logits, values, edges, loops):
    """`logits` is (receivers, senders, heads)."""
    a = edges.matrix()
    if loops:
        a = jnp.fill_diagonal(a, 1, inplace=False)
    weights = a[:, :, None] * jnp.exp(logits)
    total = weights.sum(1, keepdims=True)
    out = jnp.einsum("ijh,jhf->ihf", weights / (total + (total == 0)), values)
    return out.reshape(len(out), -1) if layer.concat else out.mean(1)


def has_loops(layer, x):
    return layer.self_loops is not False and not isinstance(x, tuple)


def gat(layer, p, x, edges):
    src, dst = ends(x)
    h, h_dst = heads(layer, p["linear"], src), heads(layer, p.get("linear_dst", p["linear"]), dst)
    logits = (h * p["attention_src"]).sum(-1) + (h_dst * p["attention_dst"]).sum(-1)[:, None]
    logits = jnp.maximum(logits, 0.2 * logits)
    return attend(layer, logits, h, edges, has_loops(layer, x)) + p["bias"]


def gatv2(layer, p, x, edges):
    src, dst = ends(x)
    h = heads(layer, p["linear_src"], src)
    pairs = h + heads(layer, p["linear_dst"], dst)[:, None]
    logits = (jnp.maximum(pairs, 0.2 * pairs) * p["attention"]).sum(-1)
    return attend(layer, logits, h, edges, has_loops(layer, x)) + p["bias"]


def transformer(layer, p, x, edges):
    src, dst = ends(x)
    q, k = heads(layer, p["query"], dst), heads(layer, p["key"], src)
    logits = jnp.einsum("ihf,jhf->ijh", q, k) / np.sqrt(layer.features)
    return attend(layer, logits, heads(layer, p["value"], src), edges, False) + linear(
        p["root"], dst
    )


def edge_conv(layer, p, x, edges):
    src, dst = ends(x)
    own, differences = jnp.broadcast_arrays(dst[:, None], src - dst[:, None])
    messages = jax.nn.relu(linear(p["linear"], jnp.concatenate([own, differences], -1)))
    return jnp.where(edges.matrix()[:, :, None] > 0, messages, 0).max(1)


def gated(layer, p, x, edges):
    src, dst = ends(x)
    gates = 1 / (1 + jnp.exp(-linear(p["key"], dst)[:, None] - linear(p["query"], src)))
    total = jnp.einsum("ij,ijf,jf->if", edges.matrix(), gates, linear(p["value"], src))
    return total + linear(p["root"], dst) + p["bias"]


def random_like(tree, seed=0):
    """Normal float32 values in the tree's shapes, so that no bias is zero."""
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda a: np.asarray(rng.normal(0, 0.5, a.shape), np.float32), tree)


def random_params(module, *arguments, **options):
    shapes = jax.eval_shape(lambda: module.init(jax.random.key(0), *arguments, **options))
    return random_like(shapes["params"])
