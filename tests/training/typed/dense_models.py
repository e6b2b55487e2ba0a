"""RGCN, HAN and MAGNN from their papers' equations, on dense matrices and lists of walks."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse


def counts(graph, name):
    start, end, senders, receivers = graph.relations[name]
    matrix = np.zeros((graph.counts[end], graph.counts[start]))
    np.add.at(matrix, (receivers, senders), 1)
    return matrix


def walks(graph, path):
    """Every walk along the relations `path`, as often as it occurs."""
    found = [(node,) for node in range(graph.counts[graph.relations[path[0]][0]])]
    for name in path:
        edges = list(zip(*graph.relations[name][2:], strict=True))
        found = [(*walk, v) for walk in found for u, v in edges if u == walk[-1]]
    return found


def projected(params, graph, types):
    kernel, rows = params["projection"]["kernel"], {}
    for name in types:
        x = graph.x.get(name, np.eye(graph.counts[name]))
        x = x.toarray() if sparse.issparse(x) else x
        rows[name] = x @ kernel[: x.shape[1]] + kernel[x.shape[1]]
        kernel = kernel[x.shape[1] + 1 :]
    return rows


def rgcn(params, graph):
    rows = projected(params, graph, ["paper", "author", "term"])
    for layer in (params["conv_0"], params["conv_1"]):
        matrices = layer["kernel"]
        if "mixing" in layer:
            matrices = jnp.einsum("rb,bio->rio", layer["mixing"], matrices)
        out = {name: h @ layer["root"]["kernel"] + layer["bias"] for name, h in rows.items()}
        for matrix, (name, (start, end, *_)) in zip(matrices, graph.relations.items(), strict=True):
            edges = counts(graph, name)
            out[end] += edges / np.maximum(edges.sum(1, keepdims=True), 1) @ rows[start] @ matrix
        rows = jax.tree.map(jax.nn.relu, out)
    return out["paper"]


def attended(layer, m, encoded, own, into):
    """`into[i, p]` is 1 where the encoded row p goes to node i."""
    heads = layer["attention_src"].shape[1]
    encoded, own = (rows.reshape(len(rows), heads, -1) for rows in (encoded, own))
    logits = (encoded * layer["attention_src"][m]).sum(2)
    logits = logits + (own * layer["attention_dst"][m]).sum(2)[:, None]
    weights = into[..., None] * jnp.exp(jax.nn.leaky_relu(logits, 0.2))
    weights /= weights.sum(1, keepdims=True) + (into.sum(1) == 0)[:, None, None]
    return jax.nn.relu(jnp.einsum("iph,phw->ihw", weights, encoded).reshape(len(own), -1))


def mixed(params, views):
    layer, views = params["conv_0"], jnp.stack(views)
    keys = jnp.tanh(views @ layer["key"]["kernel"] + layer["key"]["bias"])
    weights = jax.nn.softmax((keys @ layer["query"]).mean(1), axis=0)
    return (weights[..., None] * views).sum(0) @ params["output"]["kernel"] + params["output"][
        "bias"
    ]


def joins(graph, path):
    matrix = np.zeros((graph.counts["paper"],) * 2)
    for walk in walks(graph, path):
        matrix[walk[-1], walk[0]] = 1
    return matrix


def han(params, graph, paths):
    h = projected(params, graph, ["paper"])["paper"]
    views = [attended(params["conv_0"], m, h, h, joins(graph, p)) for m, p in enumerate(paths)]
    return mixed(params, views)


def magnn(params, graph, paths):
    layer, rows, views = params["conv_0"], projected(params, graph, ["paper", "author", "term"]), []
    turns = dict(zip(dict.fromkeys(sum(paths, ())), jnp.exp(1j * layer["angles"]), strict=True))
    numbers = {name: jax.lax.complex(*jnp.split(h, 2, 1)) for name, h in rows.items()}
    for m, path in enumerate(paths):
        nodes = np.array(walks(graph, path)).T
        sum_so_far = numbers[graph.relations[path[0]][0]][nodes[0]]
        for name, column in zip(path, nodes[1:], strict=True):
            sum_so_far = numbers[graph.relations[name][1]][column] + sum_so_far * turns[name]
        encoded = jnp.hstack([sum_so_far.real, sum_so_far.imag]) / len(nodes)
        into = 1.0 * (nodes[-1] == np.arange(graph.counts["paper"])[:, None])
        views.append(attended(layer, m, encoded, rows["paper"], into))
    return mixed(params, views)
