"""The example in docs/store.md."""

import re
from pathlib import Path

import numpy as np


def test_example(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/store.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    np.testing.assert_array_equal(names["scattered"], names["x"][[5, 700, 9]])
