"""Bad input gets one InputError that names its cause."""

import json
import warnings

import numpy as np
import pymc as pm
import pytest

import phylocause as pc
from support import INPUTS, small_study

BASE = small_study(12)
X = BASE.traits["x"]
TRAITS = BASE.traits.assign(
    same=2.5,
    kg=np.exp(X),
    pounds=(np.exp(X) * 2.20462).round(6),
    gappy=(2 * X).where(np.arange(12) != 3),
    count=np.arange(12),
    diet=np.resize(["leaf", "fruit", "meat"], 12),
    eats_meat=np.resize([0, 0, 1], 12),
    rare=[1.0, 2.0, 4.0, *[np.nan] * 9],
    blank=np.nan,
)
with warnings.catch_warnings():
    warnings.simplefilter("ignore", pc.InputWarning)
    STUDY = pc.Study(BASE.tree, TRAITS)


@pytest.mark.parametrize(
    ("graph", "options", "words"),
    [
        ("x -> y -> x", {}, ["cycle", "x -> y -> x"]),
        ("pound -> y", {}, ["'pound'", "'pounds'"]),
        ("exp(x) -> y", {}, ["exp(x)", "log10"]),
        ("same -> y", {}, ["'same'", "constant"]),
        ("x -> same", {}, ["'same'", "constant"]),
        ("log(count) -> y", {}, ["log(count)", BASE.species[0], "above zero"]),
        ("logit(kg) -> y", {}, ["between 0 and 1"]),
        ("y ~ kg + pounds", {}, ["collinear", "'kg'", "'pounds'"]),
        ("x + gappy -> y", {}, ["collinear", "'x'", "'gappy'"]),
        ("y ~ diet + eats_meat", {}, ["collinear", "eats_meat[1]", "diet[meat]"]),
        ("x -> gappy", {}, ["exact function"]),
        ("x -> rare", {}, ["Too few species", "'rare'"]),
        ("x -> blank", {}, ["'blank'"]),
        ("y ~ diet^2", {}, ["'diet'", "square"]),
        ("x -> y; X -> y", {}, ["same trait"]),
        ("x -> y", {"process": "lamda"}, ["lamda", "'lambda'"]),
        ("x -> y", {"process": {"z": "ou"}}, ["'z'", "not in the graph"]),
        ("x -> y", {"events": "no"}, ["True or False"]),
        ("x -> y", {"se": {"y": "x"}}, ["negative"]),
        ("x -> y", {"se": "kg"}, ["which trait"]),
        ("diet -> y", {"reference": {"diet": "leaves"}}, ["leaves", "'leaf'"]),
        ("x -> y", {"priors": {"lamda": pm.Beta.dist(1, 1)}}, ["lamda", "pagel_lambda"]),
        ("x -> y", {"priors": {"effect[y -> x]": pm.Normal.dist()}}, ["effect[x -> y]"]),
        ("x -> y", {"priors": {"sigma": pm.Normal.dist()}}, ["sigma", "positive"]),
        ("x -> y", {"priors": {"pagel_lambda": pm.HalfNormal.dist()}}, ["between 0 and 1"]),
        ("x -> y", {"priors": {"effect": pm.Flat.dist()}}, ["improper"]),
        ("x -> y", {"priors": {"effect": 1.0}}, ["effect", "distribution"]),
        ("x -> y", {"priors": {"effect": pm.Normal.dist(0, -1)}}, ["invalid"]),
        ("x -> y", {"priors": {"effect": pm.Normal.dist(pm.Normal.dist(), 1)}}, ["constants"]),
        ("x -> y", {"priors": {"event_rate": pm.Poisson.dist(1)}}, ["continuous"]),
    ],
)
def test_a_bad_model_is_refused(graph, options, words):
    with pytest.raises(pc.InputError) as refusal:
        pc.Model(graph, STUDY, **options)
    assert all(word in str(refusal.value) for word in words), refusal.value


@pytest.mark.parametrize("options", [{"draws": 0}, {"chains": 1.5}, {"seed": -1}, {"draws": 10**9}])
def test_bad_sampling_keywords_are_refused(options):
    with pytest.raises(pc.InputError, match=next(iter(options))):
        pc.Model("x -> y", STUDY).fit(**options)


CASES = [case for case in json.loads((INPUTS / "cases.json").read_text()) if case["outcome"] == "read_then_refuse_fit"]


@pytest.mark.filterwarnings("ignore::phylocause.InputWarning")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
@pytest.mark.parametrize(
    "analyse",
    [lambda study: pc.Model("mass -> limb", study, process="brownian"), lambda study: pc.contrasts(study, "mass")],
)
def test_files_that_cannot_be_fitted_are_refused(case, analyse):
    files = (case["tree"], case["file"]) if "tree" in case else (case["file"], "tables/r_write_csv.csv")
    study = pc.read(*(INPUTS / file for file in files))
    with pytest.raises(pc.InputError) as refusal:
        analyse(study)
    assert all(name.lower() in str(refusal.value).lower() for name in case["message_names"])


@pytest.mark.parametrize("tree", ["zero_sister_tips.nwk", "nearly_ultrametric.nwk", "fossil_tips.nwk", "simmap.tre"])
def test_awkward_trees_fit_by_default(tree):
    study = pc.read(INPUTS / "trees" / tree, INPUTS / "tables" / "r_write_csv.csv")
    fit = pc.Model("log(mass) -> log(limb)", study).fit(seed=1)
    assert fit.converged
    assert fit.effects()["mean"].iloc[0] == pytest.approx(0.43, abs=0.05)
