import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax

import phylocause as pc
from phylocause.cli.main import main
from phylocause.models.checks.comparing.averaging import average_effects
from phylocause.models.checks.comparing.tables import stacking_table

GRAPHS = {"chain": "a -> b -> c", "<i>back</i>": "c -> b -> a", "fork": "b <- a -> c"}
QUICK = {"seed": 1, "cores": 1, "chains": 2}


@pytest.fixture(scope="module")
def study():
    return pc.simulate.traits(pc.simulate.yule(40, seed=2), "a -> b -> c", {"a -> b": 1.0, "b -> c": 1.5}, seed=1)


@pytest.fixture(scope="module")
def comparison(study):
    return pc.compare(GRAPHS, study, events=False, **QUICK)


def test_the_true_graph_and_its_equivalent_lead(comparison):
    assert isinstance(comparison, pd.DataFrame) and type(comparison[["weight"]]) is pd.DataFrame
    assert comparison.index[-1] == "fork" and comparison.weight["fork"] < 0.1
    assert comparison.weight.sum() == pytest.approx(1) and set(comparison.weight_kind) == {"stacking weight"}
    assert comparison.equivalent_to["chain"] == "<i>back</i>" and "Markov equivalent" in comparison.summary()
    assert pickle.loads(pickle.dumps(comparison)).effects().equals(comparison.effects())


def test_fits_agree_with_shared_nodes_in_any_order_and_units(study, comparison):
    frame = study.traits.iloc[::-1] * 1e6
    fits = {n: pc.Model(GRAPHS[n], pc.Study(study.tree, frame), events=False).fit(**QUICK) for n in ("fork", "chain")}
    ours, theirs = pc.compare(fits).pointwise(), comparison.pointwise().loc[list(fits)]
    assert (abs(ours.elpd + 3 * np.log(1e6) - theirs.elpd) < 5 * np.hypot(ours.mcse, theirs.mcse) + 0.01).all()


def test_stacking_finds_the_best_blend_and_clades_widen_errors():
    rng = np.random.default_rng(0)
    elpd = pd.DataFrame(np.repeat(rng.normal(size=(20, 2)), 4, axis=0) - 2000, columns=["a", "b"])
    scores = {name: pd.DataFrame({"elpd": elpd[name], "p": 0.0, "unreliable": False}) for name in elpd}
    table, grid = stacking_table(scores, None), np.linspace(0, 1, 1001)
    best = grid[np.argmax([logsumexp(elpd, b=[w, 1 - w], axis=1).sum() for w in grid])]
    assert table.weight["a"] == pytest.approx(best, abs=0.002)
    assert table.elpd_diff.iloc[1] == pytest.approx(-abs((elpd.a - elpd.b).sum()))
    by_clade = stacking_table(scores, pd.Series(np.arange(80) // 4))
    assert by_clade.dse.iloc[1] == pytest.approx(2 * table.dse.iloc[1], rel=0.04)


def test_averaged_effects_mix_the_fits(study):
    graphs = {"chain": GRAPHS["chain"], "both": "a -> b -> c; a -> c"}
    result = pc.compare(graphs, study, method="evidence", events=False, **QUICK)
    fits = {name: pc.Model(graph, study, events=False).fit(**QUICK).effects() for name, graph in graphs.items()}
    log_bf = result.log_evidence["both"] - result.log_evidence["chain"]
    assert log_bf == pytest.approx(fits["both"].log_bf["a -> c"], abs=0.15)
    for edge in ("b -> c", "a -> c"):
        mean = sum(result.weight[name] * own["mean"].get(edge, 0.0) for name, own in fits.items())
        assert result.effects("full")["mean"][edge] == pytest.approx(mean, abs=0.15 * fits["both"].sd[edge])
    assert result.effects().weight["a -> c"] == pytest.approx(result.weight["both"])
    hidden = {name: pc.dag(f"{graph}; b <-> c") for name, graph in graphs.items()}
    identified = average_effects(result._record.effects, hidden, result.weight, "full").identified
    assert identified["a -> b"] and not identified["b -> c"]


@pytest.mark.filterwarnings("ignore:The history of")
def test_a_regime_fit_meets_a_causal_one_on_their_outcome(study):
    frame = study.traits.assign(big=np.where(study.traits.b > study.traits.b.median(), "yes", "no"))
    own = pc.Study(study.tree, frame)
    models = {
        "regimes": pc.hansen(own, "c", "big", **QUICK),
        "slope": pc.Model("b -> c", own, events=False),
    }
    result = pc.compare(models, **QUICK)
    assert result.index[0] == "slope" and "'c', given" in result.summary() and result.classical() is None
    result = pc.compare(models, method="evidence", **QUICK)
    assert result.log_evidence["regimes"] == models["regimes"].log_evidence and result.index[0] == "slope"


def test_markov_fits_and_a_correlation_test():
    study = pc.example("bonyfish").subset(species=pc.example("bonyfish").species[::3])
    x, y = "spawning_mode", "paternal_care"
    test = pc.correlation_test(study, x, y, **QUICK)
    models = {"test": test, "arrow": test.models[f"{x} -> {y}"].fit(**QUICK), "none": test.models["independent"]}
    result, table = pc.compare(models, method="evidence", **QUICK), test.table.dropna()
    assert result.log_evidence["test"] == pytest.approx(logsumexp(table.log_evidence, b=table.prior), abs=1e-6)
    assert result.log_evidence["none"] == pytest.approx(table.log_evidence["independent"], abs=0.2)
    assert result.weight.to_numpy() == pytest.approx(softmax(result.log_evidence.to_numpy()))
    assert set(result.weight_kind) == {"model probability"} and "equivalent_to" not in result

    del models["test"]
    alone = pc.mk(study, y, **QUICK)
    given = pc.compare(models | {"alone": alone}, method="evidence", outcome=y, **QUICK)
    assert given.log_evidence["none"] == pytest.approx(alone.log_evidence, abs=0.2)
    scores = pc.compare({"alone": alone, "none": models["none"], "test": test}, outcome=y, **QUICK)
    assert scores.elpd["none"] == pytest.approx(scores.elpd["alone"], abs=0.3) and np.isfinite(scores.elpd["test"])


def test_other_data_are_refused(study):
    frame = study.traits.assign(a=np.exp(study.traits.a))
    own, changed = pc.Study(study.tree, frame), frame.copy()
    changed.loc[frame.index[3], "b"] += 0.01
    model = pc.Model("a -> b", own)
    for other, options, message in (
        (pc.Model("a -> b", own.subset(species=own.species[1:])), {}, "different species"),
        (pc.Model("a -> b", pc.Study(study.tree, changed)), {}, f"'b' differs in '{frame.index[3]}'"),
        (pc.Model("log(a) -> b", own), {}, "different scales"),
        (pc.Model("a -> b -> c", own), {}, "only some have 'c'"),
        (pc.Model("a -> c", own), {}, "different traits"),
        (pc.Model("a -> c", own), {"outcome": "c"}, "every model describes"),
        (pc.Model("b -> a", own), {"outcome": "b", "method": "evidence"}, "also a cause"),
        (model, {"method": "waic"}, "no method"),
        (model, {"events": False}, "only be for graphs"),
        ("a -> b", {}, "needs data"),
        (3, {}, "not a Bayesian fit"),
    ):
        with pytest.raises(pc.InputError, match=message):
            pc.compare({"other": other, "model": model}, **options)
    with pytest.raises(pc.InputError, match="at least two"):
        pc.compare({"model": model})


def test_unconverged_fits_say_so(study):
    with pytest.warns(pc.ConvergenceWarning, match="must not be used"):
        result = pc.compare(GRAPHS, study, events=False, draws=20, **QUICK)
    assert result.problems and "warning" in result and "warning" in result.effects()


def test_the_command_reads_named_graphs(study, comparison, tmp_path, capsys):
    study.tree.write(tmp_path / "tree.nwk")
    study.traits.to_csv(tmp_path / "traits.csv")
    lines = "# paths\nchain: a -> b\n  b -> c\n<i>back</i>: c -> b -> a\n\nfork: b <- a -> c\nshort: a -> b\n"
    (tmp_path / "graphs.txt").write_text(lines)
    arguments = ["compare", *(str(tmp_path / name) for name in ("tree.nwk", "traits.csv", "graphs.txt"))]
    assert main([*arguments, "--no-events", "--seed", "1", "--chains", "2", "--out", str(tmp_path), "--json"]) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert "'short' does not name 'c'" in printed.err
    elpd = {row["model"]: row["elpd"] for row in result["comparison"]}
    assert elpd["chain"] == pytest.approx(comparison.elpd["chain"], abs=0.3) and len(result["path_analysis"]) == 4
    html = (tmp_path / "report.html").read_text()
    assert "&lt;i&gt;back" in html and "<i>back" not in html and "Classical path analysis" in html
    (tmp_path / "graphs.txt").write_text("y ~ a:b\n")
    assert main(arguments) == 2 and "has no name" in capsys.readouterr().err
