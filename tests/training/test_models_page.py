"""The examples in docs/models.md."""

import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/models.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("code", EXAMPLES, ids=range(len(EXAMPLES)))
def test_example_trains_a_model(code):
    names = {"__name__": "__main__"}
    exec(code, names)
    assert names["result"].test_metric > 0.8
