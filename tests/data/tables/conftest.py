import pytest

import nearhop


@pytest.fixture
def load(tmp_path):
    """Load an edge table and a node table that are given as text or as bytes."""

    def call(edges="source,target\na,b\n", nodes=None, **options):
        for name, content in (("edges.csv", edges), ("nodes.csv", nodes)):
            if content is not None:
                content = content.encode() if isinstance(content, str) else content
                (tmp_path / name).write_bytes(content)
        if nodes is not None:
            options["nodes"] = tmp_path / "nodes.csv"
        return nearhop.load(tmp_path / "edges.csv", **options)

    return call
