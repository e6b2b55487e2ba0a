import re
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]


def run_example(number):
    namespace = {}
    exec(
        re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[number],
        namespace,
    )
    return namespace


def test_the_custom_layer_learns_on_generated_kernels():
    result = run_example(0)["result"]
    assert result.kernel == "jit"
    assert result.test_metric > 0.6


def test_aggregate_replaces_segment_sum():
    names = run_example(1)
    np.testing.assert_allclose(names["after"], names["before"], atol=1e-4)


def test_every_link_in_the_manual_leads_to_a_file():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
