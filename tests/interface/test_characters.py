import json

import networkx as nx
import pandas as pd
import pytest

import phylocause as pc
from phylocause.cli.main import main

TREE = "(((a:1,b:1):1,(c:1,q:1):1)left:4,((d:1,e:1):1,(f:1,g:1):1)right:4);"


def simulated(seed=1):
    """Most cells of q are missing."""
    frame = pc.simulate.characters(pc.Tree.from_newick(TREE), 120, changes=1.5, seed=seed).to_frame()
    frame.loc["q", frame.columns[50:]] = "?"
    return frame


def test_a_filtered_taxon_is_placed_among_the_clusters_on_any_kind_of_tree():
    clusters, tree = pc.cluster_taxa(simulated(), taxon_limit=0.5, seed=1), pc.Tree.from_newick(TREE)
    assert clusters.removed["name"].tolist() == ["q"]
    bare = pc.Tree.from_newick("((A,B),C,((D,E),(F,G)));")
    for reference in (None, tree, bare):
        placement = clusters.place("Q", reference)
        assert placement.branches()["clade"].iloc[0] == ["c"]
        assert placement.groups().loc["cluster 1", "probability"] > 0.9
    assert clusters.place("q", tree, clades=["left"], cores=2).branches().equals(clusters.place("q", tree).branches())


def test_a_filter_that_came_first_is_repeated_in_the_test():
    first = pc.cluster_taxa(pc.entropy_filter(simulated(), entropy_limit=0.7), seed=1).test(simulations=19)
    within = pc.cluster_taxa(simulated(), entropy_limit=0.7, seed=1).test(simulations=19)
    assert first.simulations.equals(within.simulations)


def test_a_filter_that_cannot_be_repeated_is_not_tested_against_given_lengths():
    filtered = pc.entropy_filter(simulated(), entropy_limit=0.7)
    for changed in (filtered.subset(without="q"), filtered.inapplicable_as_state()):
        with pytest.raises(pc.InputError, match="Filter the matrix last"):
            pc.cluster_taxa(changed).test(pc.Tree.from_newick(TREE), simulations=19)


def test_a_cladogram_saved_with_lengths_of_one_has_its_lengths_fitted():
    clusters, shape = pc.cluster_taxa(simulated(), seed=1), "((a{0},(b{0},(c{0},q{0}){0}){0}){0},d{0},e{0},f{0},g{0});"
    ones, bare = (clusters.test(pc.Tree.from_newick(shape.format(own)), simulations=19) for own in (":1.0", ""))
    assert ones.simulations.equals(bare.simulations)
    assert "no evidence that one did" in ones.summary()


def test_a_placement_takes_one_taxon_and_clades_as_users_write_them():
    clusters, tree = pc.cluster_taxa(simulated(), seed=1), pc.Tree.from_newick(TREE)
    assert clusters.place("q", tree, clades=[["A", "c"]], clusters=None).groups().loc["A + c", "taxa"] == list("abc")
    for wrong in (["q", "a"], [], 0):
        with pytest.raises(pc.InputError):
            clusters.place(wrong)
    with pytest.raises(pc.InputError, match="several partitions"):
        pc.cluster_network(clusters)


def test_results_come_back_whole(tmp_path):
    clusters = pc.cluster_taxa(simulated(), taxon_limit=0.5, seed=1)
    assert "run .test()" in pc.load(clusters.save(tmp_path / "bare.nc")).summary()
    test, stability, placement = clusters.test(simulations=19), clusters.stability(10), clusters.place("q")
    loaded = pc.load(clusters.save(tmp_path / "clusters.nc"))
    assert loaded.summary() == clusters.summary()
    assert loaded._test.table.equals(test.table) and loaded._stability.table.equals(stability.table)
    loaded = pc.load(placement.save(tmp_path / "placement.nc"))
    for table in ("branches", "groups", "evidence"):
        pd.testing.assert_frame_equal(getattr(loaded, table)(), getattr(placement, table)())


def test_refusals_name_the_taxon():
    frame = simulated()
    clusters = pc.cluster_taxa(frame, seed=1)
    with pytest.raises(pc.InputError, match="no tip for 'q'"):
        clusters.test(pc.Tree.from_newick(TREE.replace("q", "z")))
    with pytest.raises(pc.InputError, match="no taxon named 'z'"):
        clusters.place("z")
    frame.loc["q"] = "?"
    with pytest.raises(pc.InputError, match="'q' is scored for no character"):
        pc.place_taxon(frame, "q")


def test_the_command_writes_everything_and_names_stay_text(tmp_path, capsys):
    odd = "=<b>$x^$"
    simulated().rename({"a": odd}).to_csv(tmp_path / "one.csv")
    simulated(2).rename({"a": odd}).drop("q").to_csv(tmp_path / "two.csv")
    pc.Tree.from_newick(TREE).rename({"a": odd}).write(tmp_path / "tree.nwk")
    one, two, tree, out = (tmp_path / name for name in ("one.csv", "two.csv", "tree.nwk", "out"))
    flags = [
        "--place",
        "q",
        "--clade",
        "left",
        "--clade",
        "de=d,e",
        "--simulations",
        "19",
        "--resamples",
        "5",
        "--json",
    ]
    assert main(list(map(str, ["characters", one, two, "--tree", tree, "--out", out, "--seed", 1, *flags]))) == 0
    result = json.loads(capsys.readouterr().out)
    own = result["matrices"]["one"]
    assert own["p_value"] == pc.cluster_taxa(one, seed=1).test(tree, simulations=19).p_value
    assert {row["group"]: round(row["probability"]) for row in own["placements"]["q"]["groups"]}["left"] == 1
    assert result["agreement"][0]["taxa"] == 7
    assert nx.read_graphml(out / "network.graphml").edges[odd, "b"]["together"] == 2
    assert pd.read_csv(out / "one" / "taxa.csv")["taxon"][0] == f"'{odd}"
    html = (out / "one" / "report.html").read_text()
    assert "<b>" not in html and "&lt;b&gt;" in html
    assert "no evidence of separate ancestry" in html and "which are not valid" in html
    assert main(["characters", str(one), "--without", "z"]) == 2
