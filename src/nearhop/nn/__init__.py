"""Flax layers and models. They know blocks, never how the blocks were made."""

from nearhop.nn.dropout import Dropout
from nearhop.nn.edge_conv import EdgeConv
from nearhop.nn.gat import GATConv
from nearhop.nn.gated import ResGatedGraphConv
from nearhop.nn.gatv2 import GATv2Conv
from nearhop.nn.gcn import GCNConv
from nearhop.nn.gin import GINConv
from nearhop.nn.gine import GINEConv
from nearhop.nn.han import HAN, HANConv
from nearhop.nn.linear import Linear
from nearhop.nn.magnn import MAGNN, MAGNNConv
from nearhop.nn.models import GAT, GCN, GIN, SAGE, GATv2
from nearhop.nn.norm import BatchNorm, LayerNorm
from nearhop.nn.rgcn import RGCN, RGCNConv
from nearhop.nn.sage import SAGEConv
from nearhop.nn.stack import Stack
from nearhop.nn.transformer import TransformerConv
from nearhop.nn.typed_linear import TypedLinear

__all__ = [
    "GAT",
    "GCN",
    "GIN",
    "HAN",
    "MAGNN",
    "RGCN",
    "SAGE",
    "BatchNorm",
    "Dropout",
    "EdgeConv",
    "GATConv",
    "GATv2",
    "GATv2Conv",
    "GCNConv",
    "GINConv",
    "GINEConv",
    "HANConv",
    "LayerNorm",
    "Linear",
    "MAGNNConv",
    "RGCNConv",
    "ResGatedGraphConv",
    "SAGEConv",
    "Stack",
    "TransformerConv",
    "TypedLinear",
]
