import warnings

import numpy as np
import pandas as pd
import pytest

from phylocause.data.bundled import EXAMPLES, example
from phylocause.data.study import Study
from phylocause.graphs.errors import InputError, InputWarning
from phylocause.graphs.tree import Tree
from phylocause.models.random_trees import star, yule

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.graphs.errors.InputWarning")
TREE = Tree.from_newick("((A:1,B:1)left:2,(C:2,(D:1,E:1):1)right:1);")
TIPS = TREE.tips


def one_column(cells, **options):
    return Study(star(len(cells)), pd.DataFrame({"x": cells}, index=star(len(cells)).tips), **options)


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "name": ["E", "A", "C", "A", "B", "D", "A"],
            "Body_mass": [5.0, 0.1, np.nan, 0.2, 2.0, 4.0, 0.3],
            "diet": ["leaf", "fruit", None, "leaf", "fruit", "leaf", "fruit"],
        }
    )


def test_individuals(frame):
    before = frame.copy()
    with pytest.warns(InputWarning, match="7 rows .* 5 species"):
        study = Study(TREE, frame)
    assert study.row_species.tolist() == [0, 0, 0, 1, 2, 3, 4]
    np.testing.assert_equal(study.numbers("body mass"), [0.1, 0.2, 0.3, 2, np.nan, 4, 5])
    np.testing.assert_allclose(study.traits["Body_mass"], [0.2, 2, np.nan, 4, 5])
    assert study.traits["diet"].fillna("").tolist() == ["fruit&leaf", "fruit", "", "leaf", "leaf"]
    assert study.states("diet")[1].astype(int).tolist() == [[1, 1], [1, 0], [1, 1], [0, 1], [0, 1]]
    pd.testing.assert_frame_equal(frame, before)


def test_later_changes_do_not_reach_the_study(frame):
    study = Study(TREE, frame)
    saved = study.to_json()
    frame.loc[0, "Body_mass"] = 9
    study.numbers("Body_mass")[:] = 0
    rows = study.individuals
    rows.iloc[0, 0] = 7
    assert study.to_json() == saved


@pytest.mark.parametrize("seed", range(5))
def test_order_of_rows_is_irrelevant(frame, seed):
    study, shuffled = Study(TREE, frame), Study(TREE, frame.sample(frac=1, random_state=seed))
    pd.testing.assert_frame_equal(study.traits, shuffled.traits, check_exact=True)
    assert study.notes == shuffled.notes


def test_species_from_any_index(frame):
    expected = Study(TREE, frame).traits
    for indexed in (frame.set_index("name"), frame.set_index(["name", "diet"]), frame.set_index("name", drop=False)):
        pd.testing.assert_frame_equal(Study(TREE, indexed).traits, expected, check_like=True)


def test_rows_are_never_matched_by_position():
    with pytest.raises(InputError, match="matched by name"):
        Study(Tree.from_newick("(0:1,1:1,2:1);"), pd.DataFrame({"x": [0.5, 0.6, 0.7]}))


def test_two_columns_of_tips():
    frame = pd.DataFrame({"host": TIPS, "prey": TIPS[::-1], "x": range(5)})
    with pytest.raises(InputError, match=r"'host', 'prey'.*species="):
        Study(TREE, frame)
    assert Study(TREE, frame, species="prey").numbers("x").tolist() == [4, 3, 2, 1, 0]
    assert Study(TREE, frame.set_index("host").rename_axis(None)).numbers("x").tolist() == [0, 1, 2, 3, 4]


def test_names_that_only_nearly_match():
    tree = Tree.from_newick("(ab:1,AB:1,Morus_ott1:1,Morus_ott2:1,Pica_ott3:1,Rana:1);")
    study = Study(tree, pd.DataFrame({"x": range(6)}, index=["AB", "ab", "Ab", "Morus", "Pica_ott4", "Rana ott5"]))
    assert study.traits["x"].to_dict() == {"ab": 1, "AB": 0, "Rana": 5}
    assert study.dropped_names == ("Ab", "Morus", "Pica_ott4")
    assert study.dropped_tips == ("Morus_ott1", "Morus_ott2", "Pica_ott3")


def test_synonyms():
    frame = pd.DataFrame({"x": range(5)}, index=["old", "B", "C", "D", "E"])
    study = Study(TREE, frame, synonyms={"old": "A", "unused": "Z"})
    assert (study.species, study.notes) == (TIPS, ("Synonyms matched 'old' to 'A'.",))
    with pytest.raises(InputError, match="more than one tip"):
        Study(TREE, frame, synonyms={"A": "old", "B": "old"})


def test_near_misses_among_many_tips():
    tree = yule(3000, seed=1)
    tree = tree.rename({tip: f"Genus_{tip}_name" for tip in tree.tips})
    names = [tip if k % 2 else "X" + tip[1:] for k, tip in enumerate(tree.tips)]
    study = Study(tree, pd.DataFrame({"x": range(3000)}, index=names))
    assert "'Genus_t1001_name' for 'Xenus_t1001_name'" in study.notes[0]
    assert len(study.notes[0]) < 1000


def test_outgroup_needs_no_traits():
    tree = Tree.from_newick("(Out:5,A:1,(B:2,C:3):1);")
    frame = pd.DataFrame({"x": [1, 2, 3]}, index=["A", "B", "C"])
    assert Study(tree, frame, root="Out").fitting_tree().to_newick() == "(A:1.0,(B:2.0,C:3.0):1.0);"
    assert "midpoint" in Study(tree, frame, root="midpoint").notes[0]
    with pytest.raises(InputError, match="unrooted"):  # though pruning has left a two-way root
        Study(tree, frame).fitting_tree()
    with pytest.raises(InputError, match="Did you mean 'Out'"):
        Study(tree, frame, root="Outt")


@pytest.mark.parametrize(
    ("text", "note"), [("[&U]((A:1,B:1):1,(C:1,D:1):1);", "root was kept"), ("(A:1,B:2,C:3,D:4);", "taken as the root")]
)
def test_doubtful_roots_are_noted(text, note):
    assert note in Study(Tree.from_newick(text), pd.DataFrame({"x": range(4)}, index=list("ABCD"))).notes[0]


def test_unusable_arguments(frame):
    with pytest.raises(InputError, match="is zero"):
        Study(Tree.from_newick("(A:0,B:0);"), frame).fitting_tree()
    with pytest.raises(InputError, match="differ in the tips 'E'"):
        Study([TREE, TREE.prune(TIPS[:4])], frame)
    with pytest.raises(InputError, match="read_trees"):
        Study("tree.nwk", frame)
    with pytest.raises(InputError, match="DataFrame"):
        Study(TREE, "traits.csv")
    with pytest.raises(InputError, match="no data"):
        Study(TREE, frame.iloc[:0])
    with pytest.raises(InputError, match=r"Did you mean 'Body_mass'.*'diet'"):
        Study(TREE, frame).column("bodymas")


@pytest.mark.parametrize(
    ("cells", "levels", "sets"),
    [
        ([1.0, 0.0, np.nan], ("0", "1"), "1 0 01"),
        (pd.array([1, 0, None], "Int64"), ("0", "1"), "1 0 01"),
        ([True, False, None], ("False", "True"), "1 0 01"),
        (["10", "2", "2/10"], ("2", "10"), "1 0 01"),
        (["0", "1.0", "{01}", "0|2", "1 & 2"], ("0", "1", "2"), "0 1 01 02 12"),
        (["bee", "Ant", "Cat", "Cat or bee"], ("Ant", "bee", "Cat"), "1 0 2 12"),
        (["fruit", "Fruit ", "fruit.", "leaf"], ("fruit", "leaf"), "0 0 0 1"),
        (["AA", "Aa", "aa"], ("aa", "Aa", "AA"), "2 1 0"),
        (["black/white", "red", "None"], ("black/white", "None", "red"), "0 2 1"),
        (["+", "-", "?"], ("+", "-"), "0 1 01"),
        (pd.Categorical(["hi", "lo", "hi&lo"], ["lo", "mid", "hi", "hi&lo"]), ("lo", "hi"), "1 0 01"),
        (pd.Categorical([3, 1, 2], [3, 2, 1]), ("3", "2", "1"), "0 2 1"),
    ],
)
def test_states(cells, levels, sets):
    study = one_column(cells)
    for each in (study, Study.from_json(study.to_json()), Study(study.tree, study.traits)):
        found, allowed = each.states("x")
        assert (each.kind("x"), found) == ("discrete", levels)
        assert ["".join(map(str, np.flatnonzero(row))) for row in allowed] == sets.split()


@pytest.mark.parametrize(
    ("cells", "numbers", "note"),
    [
        (["1", 2.5, "unknown", "3e2"], [1, 2.5, np.nan, 300], ""),
        ([1.5, -999, 2, 3], [1.5, np.nan, 2, 3], "-999 was read as missing"),
        ([-500, -999, 2, 3], [-500, -999, 2, 3], ""),
        ([1.234, "2,5", 3], [1.234, 2.5, 3], ""),
    ],
)
def test_numbers(cells, numbers, note):
    study = one_column(cells)
    np.testing.assert_equal(study.numbers("x"), numbers)
    assert study.kind("x") == "continuous"
    assert note in "".join(study.notes) and bool(note) == bool(study.notes)


@pytest.mark.parametrize(
    "cells",
    [
        ["<0.1", "2", "3"],
        ["12/14", "20", "31"],
        ["1&2", "2.5", "3"],
        [-np.inf, 2, 3],
        [f"{k}.5 g" for k in range(8)],
        ["trace"] * 5 + ["0.1", "0.2", "0.3"],
    ],
)
def test_unreadable_numbers_stay_numbers(cells):
    study = one_column(cells)
    assert study.kind("x") == "continuous"
    with pytest.raises(InputError, match=f"column 'x', the cell '{cells[0]}' of 't1'"):
        study.numbers("x")


@pytest.mark.parametrize("cell", ["unknown", "#REF!"])
def test_states_that_look_like_gaps_are_noted(cell):
    assert f"'{cell}' counts as a state" in one_column(["fruit", "leaf", cell]).notes[0]


def test_subsets(frame):
    study = Study(TREE, frame)
    assert study.subset(clade="right").tree.to_newick() == "(C:2.0,(D:1.0,E:1.0):1.0)right;"
    assert study.subset(clade=["C", "E"], where={"diet": "Leaf"}).species == ["D", "E"]
    assert study.subset(where={"diet": ["fruit"]}).numbers("Body_mass").tolist() == [0.1, 0.3, 2]
    assert study.subset(where={"body mass": lambda mass: mass > 3}).species == ["D", "E"]
    assert study.subset(where=lambda rows: rows["diet"].isna()).species == ["C"]
    chosen = study.subset(species=["E", "B"], columns="DIET")
    assert chosen.traits.to_dict() == {"diet": {"B": "fruit", "E": "leaf"}}
    assert "2 of 7 rows" in chosen.source
    with pytest.raises(InputError, match="Did you mean 'fruit'"):
        study.subset(where={"diet": "fruits"})
    with pytest.raises(InputError, match="No species"):
        study.subset(clade="left", species="E")


def test_a_subset_can_leave_out_an_unreadable_cell():
    assert one_column(["1.5", "2 g", "3"]).subset(species=["t1", "t3"]).traits["x"].tolist() == [1.5, 3]


def test_json_is_exact_and_quiet(frame):
    frame["odd"] = [np.inf, 1 / 3, -0.0, 1e-300, 1, 2, 3]
    frame["stray"] = ["1", "2", "3", "4", "5 g", "6", "7"]
    painted = Tree.from_newick("[&U]((A:{x,0.1:y,0.2},B:{x,1}):{x,1},(C,Z:1):1e-17):0.5;")
    study = Study([painted, painted.accept_root()], frame, credit="Ünal 2020")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        loaded = Study.from_json(study.to_json())
    assert (loaded.trees, loaded.notes, loaded.credit, repr(loaded)) == (
        study.trees,
        study.notes,
        study.credit,
        repr(study),
    )
    pd.testing.assert_frame_equal(loaded.individuals, study.individuals, check_exact=True)
    with pytest.raises(InputError, match="not a study"):
        Study.from_json("{}")


@pytest.mark.parametrize(
    ("name", "n"), {"mammals": 49, "primates": 90, "sunfish": 28, "anoles": 82, "bonyfish": 90, "turtles": 226}.items()
)
def test_examples(name, n):
    study = example(name)
    assert (study.fitting_tree().n_tips, study.notes) == (n, ())
    assert study.tree.is_ultrametric and study.traits.notna().all(axis=None) and "GPL" in study.credit
    if graph := EXAMPLES[name].graph:
        cause, outcome = (term.removeprefix("log(").removesuffix(")") for term in graph.split(" -> "))
        assert cause in study.columns and study.kind(outcome) == "continuous"


def test_raw_mammal_columns_match_their_logs():
    traits = example("Mammals").traits
    np.testing.assert_allclose(
        np.log(traits[["mass", "home_range"]]), traits[["log_body_mass", "log_home_range"]], atol=1e-8
    )
    with pytest.raises(InputError, match="Did you mean 'mammals'"):
        example("mammal")
