import datetime
import functools
import inspect
import json
from pathlib import Path
from pkgutil import resolve_name

import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from matplotlib.figure import Figure
from saved_cases import MAKERS, SAVED, SUMMARIES, classes, summary, traits, twice

import phylocause as pc
from phylocause.graphs.files import Savable
from phylocause.packing import NAMES, pack, unpack
from support import ROOT, small_study

TABLES = ("effects", "events", "contrasts", "parameters", "residuals", "predict", "ancestral_states")


def rich_fit(**priors):
    study = small_study(14)
    traits = study.traits.rename(columns={"x": "mass/área"}).assign(diet=np.resize(["a", "b", "c"], 14))
    traits.iloc[2, 0], traits.iloc[5, 1], traits.iloc[7, 2] = np.nan, np.nan, "a&b"
    graph = nx.DiGraph([("mass/área", "y"), ("diet", "y")])
    graph.nodes["y"].update(process="ou", events=np.True_)
    priors = {"effect[mass/área -> y]": pm.StudentT.dist(4, sigma=2), **priors}
    return pc.Model(graph, pc.Study(study.tree, traits), priors=priors).fit(draws=400, chains=2, seed=1)


@pytest.mark.parametrize("make", [rich_fit, lambda: pc.Model("x", small_study(), events=False).fit(seed=1)])
def test_a_fit_comes_back_whole_and_can_be_saved_over_itself(make, tmp_path):
    fit, path = make(), tmp_path / "new folder" / "fit.nc"
    loaded = pc.load(pc.load(fit.save(path)).save(path))
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(loaded, name)(), getattr(fit, name)())
    assert (loaded.summary(), str(loaded.model), loaded.seed) == (fit.summary(), str(fit.model), 1)
    xr.testing.assert_identical(loaded.idata, fit.idata)
    xr.testing.assert_equal(xr.load_datatree(path)["posterior"].dataset, fit.idata["posterior"].dataset)
    xr.testing.assert_equal(
        loaded.model.fit(
            draws=fit.idata.posterior.sizes["draw"], chains=fit.idata.posterior.sizes["chain"], seed=1
        ).idata,
        fit.idata,
    )
    assert [file.name for file in path.parent.iterdir()] == ["fit.nc"]


def test_a_composite_prior_is_never_replaced_in_silence(tmp_path):
    fit = rich_fit(sigma=pm.Truncated.dist(pm.Cauchy.dist(0, 1), lower=0))
    loaded = pc.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.report(tmp_path / "b.html").read_text() == fit.report(tmp_path / "a.html").read_text()
    assert "TruncatedCauchy(0, 1, 0, inf)" in str(loaded.model)
    with pytest.raises(pc.InputError, match="Build the model again"):
        loaded.model.fit()


def test_format_1_still_opens():
    fit = pc.load(ROOT / "tests" / "saved" / "causal_1.nc")
    for name in ("effects", "events", "predict"):
        expected = pd.read_csv(ROOT / "tests" / "saved" / f"causal_1_{name}.csv", index_col=0)
        table = getattr(fit, name)()
        table = table.assign(clade=table["clade"].map(str)) if "clade" in table else table
        pd.testing.assert_frame_equal(table, expected, check_dtype=False, check_index_type=False, rtol=1e-6)


def test_other_files_are_refused(tmp_path):
    (tmp_path / "text.nc").write_text("species,x\n")
    xr.Dataset({"a": 1}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    (tmp_path / "cut.nc").write_bytes((ROOT / "tests" / "saved" / "causal_1.nc").read_bytes()[:20_000])
    for name in ("text.nc", "other.nc", "cut.nc", "absent.nc"):
        with pytest.raises(pc.InputError, match=name):
            pc.load(tmp_path / name)


@functools.cache
def opened(name):
    return pc.load(SAVED / name)


@pytest.mark.filterwarnings("ignore::phylocause.ConvergenceWarning")
@pytest.mark.parametrize("name", sorted(file.name for file in SAVED.glob("*.nc")))
def test_every_saved_file_gives_its_recorded_summary(name):
    assert summary(opened(name)).splitlines() == json.loads(SUMMARIES.read_text())[name]
    assert "phylocause" in opened(name).versions


def descendants(kind):
    return {own for child in kind.__subclasses__() for own in (child, *descendants(child))}


@pytest.mark.filterwarnings("ignore::phylocause.ConvergenceWarning")
def test_every_kind_of_result_can_be_saved_and_has_a_file():
    public = [getattr(module, name) for module in (pc, pc.shapes) for name in module.__all__]
    returned = [own.__annotations__["return"] for own in public if inspect.isfunction(own)]
    ours = [own for own in returned if inspect.isclass(own) and own.__module__.startswith("phylocause")]
    inputs = {"CharacterMatrix", "Landmarks", "RegimeMap", "Study"}
    assert {own.__name__ for own in ours if not issubclass(own, Savable)} == inputs

    assert all(map(resolve_name, NAMES))
    kinds = descendants(Savable) - {type(opened(file.name)) for file in SAVED.glob("*.nc")}
    bases = {"LikelihoodFit", "MkMaximum", "PooledMaximum"}
    assert {own.__name__ for own in kinds if not inspect.isabstract(own)} == bases


@pytest.mark.parametrize("name", ["comparison", "audit", "checks", "pfda", "path_analysis", "pooled_pagel_test"])
def test_a_record_is_saved_again_as_it_was(name, tmp_path):
    first = opened(f"{name}_1.nc")
    again = pc.load(first.save(tmp_path / "again.nc"))
    assert type(again) is type(first) and summary(again) == summary(first) and again.versions == first.versions


def test_saved_checks_keep_their_figures():
    checks = [*opened("checks_1.nc").values(), *opened("audit_1.nc").values()]
    draws = {own._draw.func: own._draw for own in checks if own._draw}
    assert len(draws) == sum("figures:" in name for name in NAMES)
    assert all(draw(Figure).axes for draw in draws.values())


def test_tables_come_back_exactly():
    tips = tuple(f"tip {number}" for number in range(1000))
    columns = {
        "number": [np.nan, -np.inf, 1 / 3],
        "text": ["=1", None, "名"],
        "level": pd.Categorical(["b", "a", None], ["b", "a"], ordered=True),
        "count": pd.array([1, None, 3], "Int64"),
        "flag": [True, False, True],
        "size class": pd.cut([0.1, np.nan, 0.7], [0, 1 / 3, np.inf]),
        "year": pd.cut(pd.to_datetime(["2020-03-01", None, "2021-03-01"]), pd.date_range("2020", periods=3, freq="YS")),
        "day": [datetime.date(2020, 3, 1), None, datetime.date(1, 1, 1)],
        "moment": pd.to_datetime(["2020-03-01 12:30", None, "2020-07-01 00:00"]).tz_localize("Europe/Paris"),
        "clade": np.fromiter((pc.Clade(tips, 0, stop) for stop in (1, 500, 1000)), object),
    }
    table = pd.DataFrame(columns)
    tables = [table, table.set_index(["text", "flag"]), table.iloc[:0], table[["number"]].T]
    facts, groups = pack(tables)
    for own, back in zip(tables, unpack(json.loads(text := json.dumps(facts)), groups), strict=True):
        pd.testing.assert_frame_equal(back, own, check_exact=True, check_index_type=True)
    assert text.count("tip 999") == 1


def test_an_estimator_is_saved_as_its_answers(tmp_path):
    fit = MAKERS["discriminant"]()
    loaded = pc.load(fit.save(tmp_path / "fit.nc"))
    pd.testing.assert_frame_equal(loaded.classes(), fit.classes())
    for call in (lambda: loaded.classes(classes()[0].traits[["x1", "x2"]]), lambda: pc.cross_validate(loaded)):
        with pytest.raises(pc.InputError, match=r"DecisionTreeClassifier\(max_depth=2\), but not the estimator"):
            call()


@pytest.mark.parametrize("step", [["math:sqrt", 4], ["name", "math:sqrt"], ["record", "phylocause:load", None]])
def test_a_file_can_name_only_what_is_listed(step):
    with pytest.raises(pc.InputError, match="which no result of this release holds"):
        unpack({"steps": [step]}, pack([])[1])


def test_a_write_that_fails_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fill_the_disk(path, *_, **__):
        path.touch()
        raise OSError(28, "No space left on device")

    tree, fit = pc.simulate.yule(5, seed=1), opened("signal_1.nc")
    writers = [tree.write, fit.save, functools.partial(pc.write_landmarks, opened("aligned_1.nc"))]
    (path := tmp_path / "kept.tps").write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    monkeypatch.setattr(Path, "read_bytes", fill_the_disk)
    for write in writers:
        with pytest.raises(pc.InputError, match="No space left"):
            write(path)
        assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("study", [traits(), twice(traits())])
def test_a_saved_k_can_be_repeated_from_its_seed(study, tmp_path):
    loaded = pc.load(pc.blomberg_k(study, "y", permutations=99).save(tmp_path / "k.nc"))
    assert pc.blomberg_k(study, "y", permutations=99, seed=loaded.seed) == loaded


def test_checks_and_validations_keep_their_seeds(tmp_path):
    fit, lda = opened("causal_1.nc"), opened("lda_1.nc")
    results = [
        (pc.check(fit, "independencies"), fit.seed),
        (pc.audit(lda, "range", seed=7), 7),
        (pc.cross_validate(lda, by="specimen", seed=7), 7),
        (opened("shapes_classify_1.nc").validation("lda_2"), 1),
    ]
    for result, seed in results:
        assert pc.load(result.save(tmp_path / "result.nc")).seed == seed
