import json

import pytest

import phylocause as pc
from support import INPUTS

TREE = pc.Tree.from_newick("(((a:1,b:1)ab:1,c:2):1,((d:1,e:1):1,f:2):1);")


def test_simmap_is_read_with_segments_from_the_root_end_and_written_back(tmp_path):
    [case] = [case for case in json.loads((INPUTS / "cases.json").read_text()) if "time_in_state" in case]
    regimes = pc.read_regimes(INPUTS / case["file"])
    assert (regimes.time_in_regime, regimes.tip_regimes) == (case["time_in_state"], case["tip_states"])
    assert (regimes.root_regime, regimes.origins) == ("land", {"land": 1, "water": 2})
    regimes.write(tmp_path / "map.tre")
    assert pc.read_regimes(tmp_path / "map.tre") == regimes


def test_clades_nest_converge_and_may_start_part_way():
    regimes = pc.paint_clades(TREE, {"wet": [["a", "c"], ["d", "e"]], "dry": "ab"}, background="old", position=0.25)
    assert regimes.tip_regimes == {"a": "dry", "b": "dry", "c": "wet", "d": "wet", "e": "wet", "f": "old"}
    assert regimes.time_in_regime == {"old": 3.5, "dry": 2.75, "wet": 5.75}
    assert regimes.origins == {"old": 1, "dry": 1, "wet": 2}
    assert regimes.prune(["a", "b", "c"]).origins == {"wet": 1, "dry": 1}


def test_a_root_regime_that_no_length_has_survives_a_file():
    regimes = pc.paint_clades(TREE, {"left": ["a", "c"], "right": ["d", "f"]})
    assert pc.RegimeMap(pc.Tree.from_newick(regimes.to_simmap())).root_regime == "background"


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: pc.read_regimes(INPUTS / "trees" / "plain.nwk"), "plain.nwk.*no regime"),
        (lambda: pc.RegimeMap(pc.Tree.from_newick("(a:{x,1},b:{y,1});")), "root_regime"),
        (lambda: pc.RegimeMap(pc.Tree.from_newick("(a:{x,1},b:{y,1});"), "z"), "No tip or branch has the regime 'z'"),
        (lambda: pc.paint_clades(TREE, {"wet": []}), "No tip or branch has the regime 'wet'"),
        (lambda: pc.paint_clades(TREE, {"wet": ["a", "f"]}), "whole tree"),
        (lambda: pc.paint_clades(TREE, {"wet": ["a", "b"], "dry": "ab"}), "same clade"),
        (lambda: pc.paint_clades(TREE, {"wet": ["a", "q"]}), "'q'"),
    ],
)
def test_bad_maps_are_refused(make, words):
    with pytest.raises(pc.InputError, match=words):
        make()
