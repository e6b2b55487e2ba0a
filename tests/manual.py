"""The manual's pages and the examples in them, for the tests that run those."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def text(page):
    return (ROOT / ("README.md" if page == "README" else f"docs/{page}.md")).read_text()


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", text(page), re.DOTALL)


def commands(page):
    """What follows the word nearhop in each of the page's commands, without its comment."""
    lines = "".join(blocks(page, "(?:sh|text)"))
    return re.findall(r"^(?:srun )?nearhop (.*?)(?: +#.*)?$", lines, re.MULTILINE)


def run(*codes):
    """The names that the examples leave, when they run one after another."""
    names = {"__name__": "__main__"}
    exec("".join(codes), names)
    return names
