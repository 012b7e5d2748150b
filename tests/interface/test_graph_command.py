import json
from pathlib import Path

import networkx as nx
import pytest

import phylocause as pc
from phylocause.cli.main import main

GRAPH = "w -> x; x <- z -> y; x -> m -> y"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answer(capsys, *arguments):
    assert main(["graph", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_json_and_text_give_the_answers_of_python(capsys):
    arguments = [GRAPH, "--exposure", "x", "--outcome", "y", "--inherited", "x", "--given", "m", "--compare", "x -> y"]
    result = answer(capsys, *arguments)
    claims = [(claim["x"], claim["y"], frozenset(claim["given"])) for claim in result["independencies"]]
    assert claims == pc.graphs.independencies(GRAPH)
    assert (result["advice"]["method"], result["advice"]["adjust_for"]) == ("OLS", ["z"])
    assert (result["adjustment_sets"], result["equivalent"]) == ([["z"]], False)
    assert [path["roles"] for path in result["open_paths"]] == [{"z": "confounder"}]
    assert main(["graph", *arguments]) == 0
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("Use OLS", "x <- z -> y (z: confounder)", "m and w given x", "are not"))


def test_a_written_file_is_read_back_with_its_marks(capsys):
    text = f"{GRAPH}; x [exposure]; y [outcome]"
    for name, start in (("graph.dot", "digraph"), ("graph.txt", "dag")):
        first = answer(capsys, text, "--write", name)
        assert Path(name).read_text().startswith(start)
        assert nx.utils.graphs_equal(pc.dag(Path(name).read_text()), pc.dag(text))
        assert answer(capsys, name)["advice"] == first["advice"]


def test_drawings_hold_every_node(capsys):
    answer(capsys, "x -> y [timing=history]; '$^$' <-> y", "--draw", "plain.png")
    assert Path("plain.png").read_bytes().startswith(b"\x89PNG")
    answer(capsys, "x -> y", "--unroll", "((p,q),r);", "--event", "p,q", "--draw", "tree.svg")
    assert all(name in Path("tree.svg").read_text() for name in ("x@n1", "y@r", "event(n2)"))


def test_a_list_past_its_limit_leaves_the_other_answers(capsys):
    result = answer(capsys, GRAPH, "--limit", "2")
    assert (result["independencies"], len(result["basis_set"])) == (None, 5)
    assert "more than 2 independencies" in result["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["model.dot"], "no file 'model.dot'"),
        (["x -"], "in quotes"),
        (["x -> y", "--exposure", "x"], "Add --outcome"),
        (["x -> y", "--exposure", "x", "--outcome", "z"], "no node 'z'"),
        (["x -> y", "--draw", "graph.doc"], ".png, .svg or .pdf"),
        (["x -> y", "--unroll"], "needs --draw or --write"),
    ],
)
def test_bad_arguments_are_refused(capsys, arguments, words):
    assert main(["graph", *arguments]) == 2
    assert words in capsys.readouterr().err
