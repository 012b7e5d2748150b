"""Each file in tests/inputs behaves as its entry in cases.json says."""

import json
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from phylocause.data.study import Study, read
from phylocause.data.trees import read_trees
from phylocause.graphs.errors import InputError
from phylocause.graphs.tree import plain_name

INPUTS = Path(__file__).parents[1] / "inputs"
CASES = json.loads((INPUTS / "cases.json").read_text())


def cases(folder, wanted):
    chosen = [case for case in CASES if case["file"].startswith(folder) and wanted(case)]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case["file"])


def assert_names(message, case):
    assert [name for name in case["message_names"] if name.lower() not in str(message).lower()] == []


def study_of(path, **options):
    trees = read_trees(path)
    return Study(trees, pd.DataFrame({"x": range(trees[0].n_tips)}, index=trees[0].tips), **options)


@cases("trees", lambda case: "trees" in case)
def test_tree_figures(case):
    trees = read_trees(INPUTS / case["file"])
    assert len(trees) == case["n_trees"]
    for tree, expected in zip(trees, case["trees"], strict=True):
        shared = tree.covariance()
        assert tree.n_tips == expected["n_tips"]
        assert tree.total_length == pytest.approx(expected["total_length"], abs=1e-8)
        assert {tip: shared.at[tip, tip] for tip in tree.tips} == pytest.approx(expected["tip_depths"], abs=1e-8)
        for one, other, depth in expected["shared_path"]:
            assert shared.at[one, other] == pytest.approx(depth, abs=1e-8)
    tree = trees[0]
    assert tree.is_ultrametric == case.get("ultrametric", tree.is_ultrametric)
    assert tree.root_edge == case.get("root_edge", 0)
    if "same_covariance_as" in case:
        other = read_trees(INPUTS / case["same_covariance_as"])[0]
        pd.testing.assert_frame_equal(tree.covariance(), other.covariance())


@cases("trees", lambda case: "time_in_state" in case)
def test_painted_tree(case):
    tree = read_trees(INPUTS / case["file"])[0]
    time = Counter()
    for state, span in (segment for painting in tree.segments for segment in painting):
        time[state] += span
    assert time == case["time_in_state"]
    assert {tree.labels[node]: tree.segments[node][-1][0] for node in tree.tip_nodes} == case["tip_states"]


@cases("trees", lambda case: case["outcome"] == "read" and case["n_trees"] == 1)
@pytest.mark.filterwarnings("error")
def test_tree_is_fit_to_use(case):
    assert study_of(INPUTS / case["file"]).fitting_tree().n_tips == 6


@cases("trees", lambda case: case.get("n_trees", 1) > 1)
def test_several_trees_are_kept_and_none_is_chosen_in_silence(case):
    study = study_of(INPUTS / case["file"])
    assert len(study.trees) == case["n_trees"]
    with pytest.raises(InputError, match=f"{case['n_trees']} trees"):
        study.fitting_tree()


@cases("trees", lambda case: case["outcome"] == "refuse")
def test_tree_is_refused(case):
    with pytest.raises(InputError) as error:
        read_trees(INPUTS / case["file"])
    assert_names(error.value, case)


# Whether tips at distance zero can be fitted depends on the model, so the models check that.
@cases("trees", lambda case: case["outcome"] == "read_then_refuse_fit" and "zero_sister" not in case["file"])
def test_tree_loads_but_is_not_fitted(case):
    study = study_of(INPUTS / case["file"])
    with pytest.raises(InputError) as error:
        study.fitting_tree()
    assert_names(error.value, case)
    if "unrooted" in case["message_names"]:
        assert study_of(INPUTS / case["file"], root="as_written").fitting_tree().rooted


@cases("tables", lambda case: True)
def test_table(case):
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        study = read(INPUTS / case["tree"], INPUTS / case["file"])
    assert tuple(str(warning.message) for warning in raised) == study.notes
    if case["outcome"] == "read":
        assert len(study.notes) == ("replicates" in case)
    elif case["outcome"] == "report":
        assert_names(study.notes, case)
    else:
        assert study.kind("mass") == "continuous"
        with pytest.raises(InputError) as error:
            study.numbers("mass")
        assert_names(error.value, case)

    for column, expected in (case.get("values", {}) | case.get("means", {})).items():
        found = {
            tip.split("_ott")[0]: None if pd.isna(x) else x for tip, x in study.traits[study.column(column)].items()
        }
        assert {plain_name(tip): x for tip, x in found.items()} == {plain_name(tip): x for tip, x in expected.items()}
    for column, expected in case.get("replicates", {}).items():
        numbers = study.numbers(column)
        assert {tip: numbers[study.row_species == k].tolist() for k, tip in enumerate(study.species)} == expected
    for column, expected in case.get("state_sets", {}).items():
        levels, allowed = study.states(column)
        assert levels == ("0", "1")
        assert [np.array(levels)[row].tolist() for row in allowed] == [
            expected[tip] or ["0", "1"] for tip in study.species
        ]
