#!/usr/bin/env bash
# Install PyG (with pyg-lib and torch-sparse) in DIR/pyg and DGL in DIR/dgl. It needs micromamba.
set -euo pipefail
dir=$(realpath -m "${1:-$(dirname "$0")/../build/peers}")
create() { micromamba create -y -q -c conda-forge -p "$@" python=3.11; }

[ -x "$dir/pyg/bin/python" ] || create "$dir/pyg" \
  'pytorch=2.7.1=cpu*' pyg-lib pytorch_sparse pytorch_scatter pytorch_geometric pandas
# conda-forge builds DGL only for CUDA, and that build also runs on the CPU.
[ -x "$dir/dgl/bin/python" ] || CONDA_OVERRIDE_CUDA=12.0 create "$dir/dgl" \
  dgl=2.3.0 'pytorch=2.3.1=cpu*' pip
# DGL imports the datapipes that later versions of torchdata dropped.
"$dir/dgl/bin/python" -m pip install -q --no-deps torchdata==0.7.1

"$dir/pyg/bin/python" -c 'import torch_geometric as pyg; print("PyG", pyg.__version__)'
DGLBACKEND=pytorch "$dir/dgl/bin/python" -c 'import dgl; print("DGL", dgl.__version__)'
