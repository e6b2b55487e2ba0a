"""PyG's RGCNConv and HANConv with given weights: `python pyg_answers.py IN.npz OUT.npz`."""

import sys

import numpy as np
import torch
from torch_geometric import nn


def rgcn(given):
    relations, inputs, outputs = given["kernel"].shape
    conv = nn.RGCNConv(inputs, outputs, relations)
    weights = {"weight": given["kernel"], "root": given["root/kernel"], "bias": given["bias"]}
    return torch.func.functional_call(conv, weights, (given["x"], given["edges"], given["types"]))


def han(given):
    count, heads, _ = given["attention_src"].shape
    width, paths = given["x"].shape[1], [("p", str(m), "p") for m in range(count)]
    conv = nn.HANConv(width, width, (["p"], paths), heads)
    conv.proj["p"] = torch.nn.Identity()
    weights = {"k_lin.weight": given["key/kernel"].T, "k_lin.bias": given["key/bias"]}
    weights["q"] = given["query"].T
    for end in ("src", "dst"):
        vectors = given[f"attention_{end}"]
        weights |= {f"lin_{end}.p__{m}__p": vectors[m : m + 1] for m in range(count)}
    edges = {path: given["edges"][:, given["types"] == m] for m, path in enumerate(paths)}
    return torch.func.functional_call(conv, weights, ({"p": given["x"]}, edges))["p"]


def main(source, target):
    given = {name: torch.from_numpy(array) for name, array in np.load(source).items()}
    free = {name: a.requires_grad_() for name, a in given.items() if a.is_floating_point()}
    out = (han if "query" in given else rgcn)(given)
    out.square().sum().backward()
    np.savez(target, out=out.detach().numpy(), **{k: v.grad.numpy() for k, v in free.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
