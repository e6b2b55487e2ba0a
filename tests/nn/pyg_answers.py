"""Write PyG's initial weights, outputs and gradients: `python pyg_answers.py IN.npz OUT.npz`.

Parameters are saved under their nearhop names and in nearhop's layout.
"""

import sys

import numpy as np
import torch
from torch.nn import Linear, ReLU, Sequential
from torch_geometric import nn

NAMES = {
    "gcn": {"lin": "linear"},
    "sage": {"lin_l": "neighbours", "lin_r": "root"},
    "gin": {"nn.0": "inner", "nn.2": "outer"},
    "gine": {"nn.0": "inner", "nn.2": "outer", "lin": "edge"},
    "gat": {"lin": "linear", "att_src": "attention_src", "att_dst": "attention_dst"},
    "gatv2": {"lin_l": "linear_src", "lin_r": "linear_dst", "att": "attention"},
    "transformer": {"lin_key": "key", "lin_query": "query", "lin_value": "value"},
    "edge_conv": {"nn.0": "linear"},
    "gated": {"lin_key": "key", "lin_query": "query", "lin_value": "value"},
}


def layers(inputs, edge_width, width):
    def perceptron():
        return Sequential(Linear(inputs, width), ReLU(), Linear(width, width))

    return {
        "gcn": nn.GCNConv(inputs, width),
        "sage": nn.SAGEConv(inputs, width),
        "gin": nn.GINConv(perceptron(), eps=0.25, train_eps=True),
        "gine": nn.GINEConv(perceptron(), edge_dim=edge_width),
        "gat": nn.GATConv(inputs, width // 4, heads=4),
        "gatv2": nn.GATv2Conv(inputs, width // 4, heads=4),
        "transformer": nn.TransformerConv(inputs, width // 4, heads=4),
        "edge_conv": nn.EdgeConv(Sequential(Linear(2 * inputs, width), ReLU())),
        "gated": nn.ResGatedGraphConv(inputs, width),
    }


def translated(layer, name, value):
    names, value = {"lin_skip": "root", **NAMES[layer]}, value.detach().numpy()
    module, _, leaf = name.rpartition(".")
    if leaf == "weight":
        return f"{names[module]}/kernel", value.T
    if module:
        return f"{names[module]}/bias", value
    return names.get(name, name), value if name == "bias" else value[0]


def main(source, target):
    torch.manual_seed(0)
    given = {name: torch.from_numpy(array) for name, array in np.load(source).items()}
    extra = {"gcn": [given["weights"]], "gine": [given["edges"]]}
    sizes = given["x"].shape[1], given["edges"].shape[1], given["cotangent"].shape[1]
    saved = {}
    for layer, module in layers(*sizes).items():
        x = given["x"].clone().requires_grad_()
        out = module(x, given["edge_index"], *extra.get(layer, []))
        out.backward(given["cotangent"])
        saved |= {f"{layer}/out": out.detach().numpy(), f"{layer}/x_grad": x.grad.numpy()}
        for name, parameter in module.named_parameters():
            for kind, value in (("params", parameter), ("grads", parameter.grad)):
                path, array = translated(layer, name, value)
                saved[f"{layer}/{kind}/{path}"] = array
    np.savez(target, **saved)


if __name__ == "__main__":
    main(*sys.argv[1:])
