"""The examples in docs/configuration.md, with its files written as it gives them."""

import re
import shlex
import sys
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
FILES = re.findall(r"```(?:python|yaml)\n# (\S+)\n(.*?)```", MANUAL, re.DOTALL)
# The first block's commands are long runs, on keys that the other tests cover.
BLOCKS = re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)[1:]


@pytest.mark.parametrize("block", BLOCKS, ids=range(len(BLOCKS)))
def test_example(nearhop, workspace, block):
    for name, text in FILES:
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
        sys.modules.pop(Path(name).stem, None)
    (workspace / "ring.npz").rename("graph.npz")
    for line in block.splitlines():
        _, command, *words = shlex.split(line)
        quick = ["data=file", "data.path=graph.npz", "train.epochs=2"] * (command == "train")
        assert nearhop(shlex.join([command, *quick, *words])).folders
