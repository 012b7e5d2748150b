import json

import networkx as nx
import numpy as np
import pytest

import phylocause as pc
from phylocause.models.classical import path_analysis as module
from support import REFERENCE, reference_study

GRAPHS = {"chain": "a -> b -> c", "fork": "a <- b -> c", "collider": "a -> b <- c", "full": "a -> b -> c; a -> c"}


@pytest.fixture(scope="module")
def study():
    tree = pc.simulate.yule(60, seed=1)
    made = pc.simulate.traits(tree, "a -> b -> c", {"a -> b": 0.9, "b -> c": 3.0}, seed=1).traits
    return pc.Study(tree, made.assign(two=["p", "q"] * 30, three=["p", "q", "r"] * 20))


@pytest.mark.skipif(not REFERENCE.exists(), reason="the reference data are not here")
@pytest.mark.parametrize("process", ["lambda", "BM"])
def test_reference_path_analysis(process):
    folder = REFERENCE / "rhinogrades"
    cases = [case for case in json.loads((folder / "expected.json").read_text())["cases"] if case["model"] == process]
    models = {case["name"]: case for case in cases if case["kind"] == "path_model"}
    dags = {name: nx.DiGraph(case["edges"]) for name, case in models.items()}
    result = pc.path_analysis(reference_study(folder), dags, process=process)
    assert len(models) == 9
    for name, case in models.items():
        row, expected = result.table.loc[name], case["expected"]
        assert (row["k"], row["q"]) == (expected["k"], expected["q"])
        assert list(row[["C", "CICc", "delta"]]) == pytest.approx(
            [expected[key] for key in ("C", "CICc", "delta_CICc")], abs=0.01 if process == "lambda" else 1e-6
        )
        assert row["weight"] == pytest.approx(expected["weight"], rel=0.01)
        assert row["p_value"] == pytest.approx(expected["p_value"], rel=0.01, abs=1e-15)
        own = result.tests[result.tests["graph"] == name]
        assert {(test.response, test.tested, test.given): np.log(test.p_value) for test in own.itertuples()} == {
            (test["response"], test["tested"], tuple(test["given"])): pytest.approx(np.log(test["p_value"]), abs=0.005)
            for test in expected["basis_set"]
        }
    [best] = [case for case in cases if case["kind"] == "path_coefficients"]
    assert result.best == best["name"]
    assert {arrow: list(row[["estimate", "se"]]) for arrow, row in result.coefficients().iterrows()} == {
        f"{path['from']} -> {path['to']}": pytest.approx([path["coef"], path["se"]], abs=1e-4)
        for path in best["expected"]["paths"]
    }


def test_the_true_graph_and_its_equivalent_win_and_no_regression_is_repeated(study, monkeypatch):
    calls, fit_sample = [], module.fit_sample
    monkeypatch.setattr(module, "fit_sample", lambda *given: calls.append(given) or fit_sample(*given))
    result = pc.path_analysis(study, GRAPHS)
    # c ~ a + b, c ~ a, c ~ b, b ~ a, a ~ b and b ~ a + c
    assert len(calls) == len(result.regressions) == 6
    assert result.equivalent == (("chain", "fork"),)
    assert "'chain', 'fork' are Markov equivalent" in str(result)
    assert result.table.loc["collider", "p_value"] < 0.001 < 0.05 < result.table.loc["chain", "p_value"]
    assert list(result.table.loc["full", ["k", "C", "CICc"]]) == pytest.approx([0, 0, 2 * 6 * 60 / 53])
    slope = pc.pgls(study, "c ~ b").coefficients.loc["b", "estimate"]
    in_sds = slope * study.traits["b"].std() / study.traits["c"].std()
    assert result.coefficients("chain").loc["b -> c", "estimate"] == pytest.approx(in_sds)


def test_averages_weigh_each_graph_and_add_the_spread_between_them(study):
    result = pc.path_analysis(study, {name: GRAPHS[name] for name in ("chain", "full")})
    weight, full = result.table.loc["full", "weight"], result.coefficients("full").loc["a -> c"]
    conditional, shrunk = (result.averaged(within=np.inf, method=method) for method in ("conditional", "full"))
    assert list(conditional.loc["a -> c", ["estimate", "se", "weight"]]) == pytest.approx([*full.iloc[:2], weight])
    variance = weight * full["se"] ** 2 + weight * (1 - weight) * full["estimate"] ** 2
    assert list(shrunk.loc["a -> c", ["estimate", "se"]]) == pytest.approx([weight * full["estimate"], variance**0.5])
    assert result.averaged(within=0)["estimate"].to_dict() == result.coefficients()["estimate"].to_dict()


def test_the_order_picks_the_response_where_the_graph_does_not(study):
    def responses(graph, **options):
        return pc.path_analysis(study, {"only": graph}, **options).tests["response"].tolist()

    assert responses("c <- b -> a") == responses("a -> b -> c", order=list("cba")) == ["c"]
    assert responses("c <- b -> a", order=list("cba")) == responses("two -> b <- a") == ["a"]


def test_every_graph_gets_the_same_traits_and_species(study):
    gappy = pc.Study(study.tree, study.traits.assign(c=study.traits["c"].iloc[3:]))
    with pytest.warns(pc.InputWarning) as caught:
        result = pc.path_analysis(gappy, {"short": "a -> b", "formula": "b ~ a + c"})
    assert [str(warning.message) for warning in caught] == list(result.notes)
    assert all(words in str(result) for words in ("does not mention 'c'", "'a' and 'c' covary", "leaves out 3 species"))
    assert {fit.n_species for fit in result.regressions.values()} == {57}
    assert result.table[["k", "q"]].T.to_dict("list") == {"short": [2, 4], "formula": [0, 6]}


@pytest.mark.parametrize(
    ("graphs", "words"),
    [
        ("a -> b", "named graphs"),
        ({"g": "a -> b -> a"}, "In the graph 'g'.*cycle"),
        ({"g": "a <-> b"}, "cannot fit the latent"),
        ({"g": "c ~ a * b"}, "'c' depends on a product"),
        ({"g": "a -> b [timing=history]"}, "'b' depends on"),
        ({"g": "a -> two"}, "cannot regress 'two'"),
        ({"g": "three -> a"}, "two levels"),
        ({"g": "a -> bb"}, "bb"),
        ({"g": "a -> b; b [process=ou]", "h": "a; b [process=iid]"}, "`process` of 'b'"),
    ],
)
def test_bad_graphs_are_refused(study, graphs, words):
    with pytest.raises(pc.InputError, match=words):
        pc.path_analysis(study, graphs)


def test_too_few_species_are_refused(study):
    with pytest.raises(pc.InputError, match="'full' needs at least 8"):
        pc.path_analysis(study.subset(species=study.species[:7]), GRAPHS)
