"""One small graph, saved as people and spreadsheets save it."""

import bz2
import csv
import gzip
import io
import re

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import nearhop

EDGES = [
    ["source", "target", "weight"],
    ["007", "7", 0.5],
    ["7", "NA", 1.25],
    ["NA", "Zoë Li", 2.0],
    ["Zoë Li", 'Lee, "Al"', 1500.5],
    ["ed", "7", 0.75],
]
NODES = [
    ["id", "age", "score", "label"],
    ["007", 36, 1.5, "maths"],
    ["7", 41, -0.25, "biology"],
    ["NA", 29, 1234.5, "maths"],
    ["Zoë Li", 52, 2.75, ""],
    ['Lee, "Al"', 33, 0.5, "biology"],
    ["ed", 47, 10.25, "biology"],
]


def text(rows, **layout):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | layout).writerows(rows)
    return file.getvalue()


def continental(rows):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text(rows, delimiter=";"))


VARIANTS = {
    "clean": text,
    "byte-order mark": lambda rows: text(rows).encode("utf-8-sig"),
    "UTF-16": lambda rows: text(rows, delimiter="\t").encode("utf-16"),
    "CRLF": lambda rows: text(rows, lineterminator="\r\n"),
    "CR": lambda rows: text(rows, lineterminator="\r"),
    "no last line end": lambda rows: text(rows).rstrip(),
    "decimal commas": continental,
    "tabs": lambda rows: text(rows, delimiter="\t"),
    "bars": lambda rows: text(rows, delimiter="|"),
    "quotes": lambda rows: text(rows, quoting=csv.QUOTE_ALL),
    "blank lines": lambda rows: "\n" + text(rows, lineterminator="\n\n"),
    "blank cells": lambda rows: text([*rows[:3], [""] * len(rows[0]), *rows[3:]]),
    "blank column": lambda rows: text([[*row, ""] for row in rows]),
    "title": lambda rows: "Our survey, spring\n\n" + text(rows),
    "padded title": lambda rows: text([["Survey", *[""] * (len(rows[0]) - 1)], *rows]),
    "comments": lambda rows: f"# about\n{text(rows[:3])}# more, later\n{text(rows[3:])}",
    "repeated header": lambda rows: text([*rows[:3], rows[0], *rows[3:]]),
    "no header": lambda rows: text(rows[1:]),
    "capitals": lambda rows: text([[name.upper() for name in rows[0]], *rows[1:]]),
    "row numbers": lambda rows: text([[i - 1 if i else "", *row] for i, row in enumerate(rows)]),
    "last column first": lambda rows: text([[row[-1], *row[:-1]] for row in rows]),
    "all at once": lambda rows: f"\ufeffSurvey\n\n{continental(rows)}\n".replace("\n", "\r\n"),
}


def assert_is_the_graph(graph):
    assert graph.node_ids.tolist() == [row[0] for row in NODES[1:]]
    found = zip(*graph.node_ids[[graph.senders, graph.receivers]], graph.weights, strict=True)
    assert sorted(found) == sorted(e for u, v, w in EDGES[1:] for e in ((u, v, w), (v, u, w)))
    np.testing.assert_array_equal(graph.x, np.float32([row[1:3] for row in NODES[1:]]), strict=True)
    assert (graph.y.tolist(), graph.classes) == ([1, 0, 1, -1, 0, 0], ("biology", "maths"))


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_gives_the_clean_graph(load, variant):
    graph, clean = (load(save(EDGES), save(NODES)) for save in (VARIANTS[variant], text))
    assert_is_the_graph(graph)
    for field in ("senders", "receivers", "train_mask", "val_mask", "test_mask"):
        np.testing.assert_array_equal(getattr(graph, field), getattr(clean, field))


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "parquet"])
def test_a_folder_of_packed_tables(tmp_path, refused, suffix):
    for name, rows in (("edges", EDGES), ("nodes", NODES)):
        file = tmp_path / f"{name}.{suffix}"
        if suffix == "parquet":
            parquet.write_table(pa.table({c[0]: c[1:] for c in zip(*rows, strict=True)}), file)
        else:
            file.write_bytes((gzip if "gz" in suffix else bz2).compress(text(rows).encode()))
    assert_is_the_graph(nearhop.load(tmp_path))
    file.write_bytes(file.read_bytes()[:-20])
    refused(f"nodes.{suffix} is truncated or damaged", nearhop.load, tmp_path)


def test_another_encoding_must_be_named(load, refused):
    files = [text(rows).encode("cp1252") for rows in (EDGES, NODES)]
    refused("nodes.csv, row 5: .*data.encoding=cp1252", load, *files)
    assert_is_the_graph(load(*files, encoding="cp1252"))


@pytest.mark.parametrize("gap", ["\t", " ", " \t  "])
def test_snap_text(load, gap):
    lines = ["# Nodes: 3 Edges: 3", "# FromNodeId ToNodeId", "30 4", "4 1000", "1000 1000", ""]
    graph = load("\r\n".join([lines[0], *(line.replace(" ", gap) for line in lines[1:])]))
    assert graph.node_ids.tolist() == [4, 30, 1000]
    assert (graph.senders.tolist(), graph.receivers.tolist()) == ([0, 0, 1, 2], [1, 2, 0, 0])


def test_two_valid_readings_are_both_named(load, refused):
    edges = "cat,dog\nant,bee\n"
    refused("row 1: cat, dog may be the names of the columns or the first edge", load, edges)
    assert [load(edges, header=header).num_nodes for header in (True, False)] == [2, 4]
    edges = "from;to;weight\na;b;1,234\n"
    refused(r"row 2, column 3 \(weight\): '1,234' is 1234 or 1.234", load, edges)
    assert load(edges, decimal="point").weights[0] == 1234
    assert load(edges, decimal="comma").weights[0] == np.float32(1.234)


@pytest.mark.parametrize(
    "edges, message",
    [
        ("", "has no rows"),
        ("source,target\n", "has no rows"),
        ("1\n2\n", "has one column"),
        (b"PK\3\4\0\0", "is not text"),
        ("source,target\na,b\na,b,c\n", "row 3: it has 3 cells"),
        ("1 2\n" * 200 + "1 2 3\n", "row 201: it has 3 cells"),
        ("1,2\n" * 200 + "1,2,3\n", "row 201: it has 3 cells"),
        ('source,target\na,"b\nb,c\n', "row 2: a quote is never closed"),
        (",a,b,c\na,0,1,0\nb,1,0,1\nc,0,1,0\n", "is an adjacency matrix"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_is_no_edge_table(load, refused, edges, message):
    refused(f"edges.csv.*{message}", load, edges)
