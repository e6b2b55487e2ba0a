"""What the columns become: ids, weights, labels, features and the split."""

import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import nearhop
from nearhop.data.tables import dictionary


def labelled(*labels):
    return "id,label\n" + "".join(f"{i},{v}\n" for i, v in zip("abcdef", labels, strict=False))


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "7.0", "+7"],
        ["NA", "nan", "null", "None", "#python", "=1+1"],
        [-5, 3, 2**53, 2**53 + 1],
        ["1", str(2**64), str(2**64 + 1)],
    ],
)
def test_ids_are_kept_exactly(load, ids):
    pairs = list(zip(ids, [*ids[1:], ids[0]], strict=True))
    graph = load("source,target\n" + "".join(f"{u},{v}\n" for u, v in pairs), undirected=False)
    assert graph.num_nodes == len(ids)
    assert list(zip(*graph.node_ids[[graph.senders, graph.receivers]], strict=True)) == pairs


def test_a_column_of_large_numbers_is_named(load):
    graph = load("from,to\na,b\n", "id,age,income\na,30,52000\nb,41,61000\n")
    (note,) = [note for note in graph.notes if "standardise" in note]
    assert "income" in note and "age" not in note


def test_ids_of_a_long_column_are_encoded_in_buckets(monkeypatch):
    monkeypatch.setattr(dictionary, "_BUCKET_ROWS", 64)
    words = ["", *(f"né{i}" for i in np.random.default_rng(0).integers(300, size=999)), ""]
    chunks = [pa.array(words)[start:stop] for start, stop in ((0, 400), (400, 400), (400, None))]
    codes, values = dictionary.dictionary_encode(pa.chunked_array(chunks))
    assert values.take(codes).to_pylist() == words
    assert len(values) == len(set(words))


@pytest.mark.parametrize(
    "edges, nodes, message",
    [
        ("a,b\n\nb,z", "a,1\nb,2", r"edges.csv, row 6, column 2 \(to\): the node 'z' is not in"),
        ("a,b\n,b", "a,1\nb,2", r"edges.csv, row 5, column 1 \(from\): there is no id"),
        ("a,b", "a,1\nb,2\n\na,3", r"nodes.csv, row 7, column 1 \(id\): .*'a' is also in row 4"),
        ("a,b", "a,1\nb,old\nc,2", r"nodes.csv, row 5, column 2 \(age\): 'old' is not a number"),
        ("a,b", "a,1\nb,$2", r"nodes.csv, row 5, column 2 \(age\): '\$2' is not a number"),
        ("a,b", "a,1\nb,", r"nodes.csv, row 5, column 2 \(age\): .*data.fill"),
        ("a,b", "a,1\nb,1e99", r"nodes.csv, row 5, column 2 \(age\): .*not a finite"),
    ],
)
def test_a_fault_is_reported_with_file_row_and_column(load, refused, edges, nodes, message):
    refused(message, load, f"Title\n\nfrom,to\n{edges}\n", f"Title\n\nid,age\n{nodes}\n")


@pytest.mark.parametrize(
    "edges", ["target,source\nb,a", "Id,Source,Target\n0,a,b", "to,day,from\nb,3,a"]
)
def test_named_ends_may_come_in_any_order(load, edges):
    graph = load(edges, undirected=False)
    assert graph.node_ids[[graph.senders, graph.receivers]].tolist() == [["a"], ["b"]]


def test_a_named_id_comes_before_a_first_column_that_could_pass_for_one(load):
    assert load("1,2\n", "rank,id\n1,2\n2,1\n").node_ids.tolist() == [2, 1]
    assert load(nodes="name,id\na,2\nb,1\n").node_ids.tolist() == ["a", "b"]


def test_ends_and_weights_are_chosen(load, refused):
    edges = "year,by,source,target,cost\n1999,ed,a,b,2.5\n2001,ed,b,c,4\n"
    refused("data.sender and data.receiver", load, edges)
    graph = load(edges, sender="TARGET", receiver=3, weight="cost", undirected=False)
    assert [graph.senders.tolist(), graph.receivers.tolist()] == [[1, 2], [0, 1]]
    assert graph.weights.tolist() == [2.5, 4]
    edges = "source,target,weight\na,b,1\nb,c,heavy\n"
    refused(r"row 3, column 3 \(weight\): 'heavy' is not a number", load, edges)
    assert load(edges, weight=False).weights is None
    assert load("1 2 1217567877\n2 3 1217573801\n").weights is None


@pytest.mark.parametrize(
    "labels, options, y, classes",
    [
        (["x", "", "N/A", "w"], {}, [1, -1, -1, 0], ("w", "x")),
        (["NA", "EU"], {}, [1, 0], ("EU", "NA")),
        (["x", "other"], {"unlabelled": ["other"]}, [0, -1], ("x",)),
        ([0, -1, 1, "", "NaN"], {}, [0, -1, 1, -1, -1], None),
        ([-1, 1], {}, [0, 1], ("-1", "1")),
        ([10, 2, "10.0"], {}, [1, 0, 1], ("2", "10")),
        (["01", "1"], {}, [0, 1], ("01", "1")),
        ([0.5, "", -1], {}, [0.5, np.nan, -1], None),
        ([3, 8], {"label_type": "values"}, [3.0, 8.0], None),
    ],
)
def test_labels(load, labels, options, y, classes):
    graph = load(nodes=labelled(*labels), **options)
    np.testing.assert_array_equal(graph.y, y)
    assert (graph.y.dtype.kind, graph.classes, graph.x) == (np.array(y).dtype.kind, classes, None)
    known = ~np.isnan(y) if graph.y.dtype.kind == "f" else np.array(y) >= 0
    np.testing.assert_array_equal(graph.train_mask | graph.val_mask | graph.test_mask, known)


def test_several_labels(load, refused):
    graph = load(nodes="id,p,q,age\na,1,0,5\nb,,,6\n", label=["p", "q"])
    assert (graph.y.tolist(), graph.x.tolist()) == ([[1, 0], [-1, -1]], [[5], [6]])
    refused(r"row 3, column 3 \(q\)", load, nodes="id,p,q\na,1,0\nb,1,\n", label=["p", "q"])


def test_the_id_the_label_and_the_split_are_never_features(load, refused):
    files = "1,2\n", ",id,user_id,age,class,train_mask\n0,2,77,30,1,1\n1,1,78,,0,0\n"
    graph = load(*files, fill=-1)
    assert (graph.x.tolist(), graph.columns, graph.y.tolist()) == ([[30], [-1]], ("age",), [1, 0])
    assert (graph.node_ids.tolist(), graph.train_mask.tolist()) == ([2, 1], [True, False])
    assert load(*files, fill=-1, split=False).columns == ("age",)
    for column, role in (("id", "id"), ("class", "label"), ("train_mask", "split")):
        refused(f"is the {role}, and cannot be a feature", load, *files, features=[column])


def test_a_split_column(load, refused):
    nodes = "id,label,Split\na,x,Train\nb,y,valid\nc,x,test\nd,y,\n"
    graph = load(nodes=nodes)
    np.testing.assert_array_equal([graph.train_mask, graph.val_mask, graph.test_mask], np.eye(3, 4))
    refused("row 4, column 3 .*'tset' is not", load, nodes=nodes.replace("test", "tset"))


def test_a_drawn_split_is_seeded_and_stratified(load):
    files = "0,1\n", "id,label\n" + "".join(f"{i},{int(i < 10)}\n" for i in range(50))
    graph, again, other = (load(*files, split_seed=seed) for seed in (0, 0, 1))
    masks = graph.train_mask, graph.val_mask, graph.test_mask
    assert [np.bincount(graph.y[mask]).tolist() for mask in masks] == [[24, 6], [8, 2], [8, 2]]
    assert graph.train_mask.tolist() == again.train_mask.tolist() != other.train_mask.tolist()


def test_parquet_types(tmp_path):
    big = 2**53 + 1
    parquet.write_table(pa.table({"u": [big], "v": [5]}), tmp_path / "edges.parquet")
    nodes = {"id": [5, big], "vector": [[1.0, 2.0], [3.0, 4.0]], "member": [True, False]}
    nodes["label"] = pa.array([None, "x"]).dictionary_encode()
    parquet.write_table(pa.table(nodes), tmp_path / "nodes.parquet")
    graph = nearhop.load(tmp_path)
    assert (graph.node_ids.tolist(), graph.y.tolist()) == ([5, big], [-1, 0])
    assert graph.x.tolist() == [[1, 2, 1], [3, 4, 0]]


def test_musae_files(tmp_path, refused):
    (tmp_path / "m_edges.csv").write_text("id_1,id_2\n0,1\n1,2\n")
    (tmp_path / "m_target.csv").write_text("id,facebook_id,page_type\n0,91,tv\n1,92,tv\n2,93,art\n")
    (file := tmp_path / "m_features.json").write_text('{"2": [3, 0], "0": [1]}')
    by_files = nearhop.load(tmp_path / "m_edges.csv", nodes=tmp_path / "m_target.csv")
    for graph in nearhop.load(tmp_path), by_files:
        assert graph.x.tolist() == [[0, 1, 0, 0], [0, 0, 0, 0], [1, 0, 0, 1]]
        assert (graph.y.tolist(), graph.classes) == ([1, 1, 0], ("art", "tv"))
    file.write_text(json.dumps({i: [0.5, i] for i in range(3)}))
    assert nearhop.load(tmp_path).x.tolist() == [[0.5, 0], [0.5, 1], [0.5, 2]]
    for content, message in {
        '{"9": [1]}': "'9' is not in the node table",
        '{"0": [1], "0": [2]}': "'0' is listed twice",
        '{"0": [1, 2], "1": [-1]}': "'1' lists -1",
        '{"0": [NaN]}': "no list of numbers",
        '{"0": [1e999], "1": []}': "'0' lists inf",
        '{"0": [1000000000000]}': "would take about",
        '{"0": [1': "is not JSON",
    }.items():
        file.write_text(content)
        refused(f"m_features.json.*{message}", nearhop.load, tmp_path)
