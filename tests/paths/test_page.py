"""The examples in docs/pruning.md, which hold their own assertions."""

import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/pruning.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("code", EXAMPLES, ids=range(len(EXAMPLES)))
def test_example(code):
    exec(code, {"__name__": "__main__"})
