import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import phylocause as pc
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
