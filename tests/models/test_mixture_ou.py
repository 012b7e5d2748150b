"""The sampler of shifts against its prior, enumeration, the reference values and PyMC."""

import itertools
import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import comb, logsumexp

import phylocause as pc
from phylocause.models.regimes.graph import regime_graph
from phylocause.models.regimes.sampler.chains import RegimeChains
from support import REFERENCE, assert_mean, dense_kernel, hansen_weights

SHIFTS = REFERENCE.parent / "shifts"
needs_reference = pytest.mark.skipif(not SHIFTS.exists(), reason="the reference data are not here")

TREE = pc.Tree.from_newick("((a:1,b:0.4):1,((c:0.5,d:0.5):0.7,e:1.2):0.8);")
Y = np.array([0.3, -0.5, 2.4, 2.0, -0.2])
FIVE = pc.Study(TREE, pd.DataFrame({"y": Y}, TREE.tips))
WET = pc.paint_clades(TREE, {"wet": [["c"], ["b"]]}, position=0.5)


def held(value):
    return pm.Uniform.dist(value * 0.9999, value * 1.0001)


def capped_poisson(mean, most):
    return pm.Truncated.dist(pm.Poisson.dist(mean), upper=most)


@pytest.mark.parametrize("optimum", [pm.Normal.dist(1, 2), pm.Laplace.dist(1, 2)])
def test_with_the_data_removed_the_sampler_returns_its_prior(optimum):
    priors = {"n_events": capped_poisson(3, 5), "weight": pm.Dirichlet.dist([0.5, 1, 2]), "optimum": optimum}
    priors |= {"alpha": pm.Gamma.dist(3, 2), "sigma2": pm.HalfCauchy.dist(0.1)}
    graph = regime_graph(FIVE, "y", {"wet": WET, "again": WET}, (), events="shifts")
    chains = RegimeChains(pc.Model(graph, FIVE, priors=priors)._spec, np.random.default_rng(1).spawn(4), 1)
    chains.heat(0.0)
    chains.warm_up()
    draws = chains.sample(2000, 2)
    counts, values = stats.poisson.pmf(np.arange(6), 3) / stats.poisson.cdf(5, 3), draws.in_units
    for k in (0, 2, 5):
        assert_mean(values["n_events"] == k, counts[k])
    for name, mean in {"weight[events]": 1 / 7, "weight[wet]": 2 / 7, "alpha": 1.5, "optimum[wet[wet]]": 1.0}.items():
        assert_mean(values[name], mean)
    assert_mean(values["sigma2"] < 0.1, 0.5)
    assert draws.probability[1:] == pytest.approx(np.full(8, counts @ np.arange(6) / 8), abs=0.02)
    assert_mean(draws.places[None, ::7, 0] ** 2, 1 / 3)


@pytest.mark.parametrize(("alpha", "spread"), [(0.9, None), (40.0, None), (0.9, 1.5)])
def test_five_tips_match_enumeration(alpha, spread):
    """With a `spread`, each optimum comes from one of two normals, which makes the sampler draw them."""
    optimum = pm.Normal.dist(1, 2) if spread is None else pm.NormalMixture.dist([0.5, 0.5], [1 - spread, 1 + spread], 1)
    sigma2, modes, sd = (
        0.4 * alpha,
        [1.0] if spread is None else [1 - spread, 1 + spread],
        2.0 if spread is None else 1.0,
    )
    priors = {"alpha": held(alpha), "sigma2": held(sigma2), "n_events": capped_poisson(1, 2), "optimum": optimum}
    priors |= {
        "weight": pm.Beta.dist(2, 2),
        "optimum[wet[wet]]": pm.Normal.dist(1, 2),
        "optimum[wet[background]]": pm.Normal.dist(0, 1),
    }
    fit = pc.mixture_ou(FIVE, "y", {"wet": WET}, priors=priors, seed=1)

    def quadrature(count):
        points, weights = np.polynomial.legendre.leggauss(count)
        return list(zip((points + 1) / 2, weights / 2, strict=True))

    covariance, wet = sigma2 * dense_kernel(TREE, "ou", alpha=alpha), hansen_weights(WET, alpha)
    w, w_weights = np.transpose(quadrature(16))
    rows, places = [], quadrature(4 if alpha < 1 else 12)
    for k in range(3):
        log_prior = np.log(stats.poisson.pmf(k, 1) / stats.poisson.cdf(2, 1) / comb(8, k))
        for nodes, chosen in itertools.product(
            itertools.combinations(range(1, 9), k), itertools.product(places, repeat=k)
        ):
            changes = {node: [(place, str(node))] for node, (place, _) in zip(nodes, chosen, strict=True)}
            free = hansen_weights(pc.RegimeMap.from_changes(TREE, "root", changes), alpha)
            total = (
                covariance
                + w[:, None, None] ** 2 * (wet * [1, 4] @ wet.T)
                + (1 - w[:, None, None]) ** 2 * sd**2 * (free @ free.T)
            )
            for means in itertools.product(modes, repeat=k + 1):
                error = Y - np.outer(w, wet @ [0, 1]) - np.outer(1 - w, free @ means)
                squares = (error * np.linalg.solve(total, error[..., None])[..., 0]).sum(axis=1)
                log_weight = -0.5 * (squares + np.linalg.slogdet(2 * np.pi * total)[1]) + np.log(
                    w_weights * stats.beta.pdf(w, 2, 2)
                )
                rows.append(
                    (
                        nodes,
                        log_weight
                        + log_prior
                        + sum(np.log(weight) for _, weight in chosen)
                        - (k + 1) * np.log(len(modes)),
                    )
                )
    log_evidence = logsumexp([log_weight for _, log_weight in rows])
    chances = np.exp(np.array([log_weight for _, log_weight in rows]) - log_evidence)

    assert_mean(fit.idata.posterior["weight"].sel(component="wet"), chances.sum(axis=0) @ w)
    assert_mean(fit.idata.posterior["n_events"], chances.sum(axis=1) @ [len(nodes) for nodes, _ in rows])
    found = dict(zip(fit.events()["clade"], fit.events()["probability"], strict=True))
    for node in range(1, 9):
        exact = chances.sum(axis=1) @ [node in nodes for nodes, _ in rows]
        assert found[frozenset(TREE.tips_below(node))] == pytest.approx(exact, abs=4.5 * 0.5 / np.sqrt(10_000))
    if alpha < 1:
        assert fit.log_evidence == pytest.approx(log_evidence, abs=4.5 * fit.log_evidence_se)


def lizard_fit(names, sd=0.25, concentration=0.8, study=None, **options):
    folder = SHIFTS / "lizards"
    priors = {"alpha": pm.HalfCauchy.dist(0.1), "sigma2": pm.HalfCauchy.dist(0.1), "optimum": pm.Normal.dist(0.5, sd)}
    priors |= {"weight": pm.Dirichlet.dist([concentration] * (len(names) + 1))}
    priors |= {"n_events": capped_poisson(0.5, 10)} if options.get("events", True) else {}
    hypotheses = {name: pc.read_regimes(folder / f"{name}.simmap") for name in names}
    study = study or pc.read(folder / "tree.nwk", folder / "traits.csv")
    return pc.mixture_ou(study, "FG.frac", hypotheses, priors=priors, seed=1, **options)


def check_against(fit, expected):
    posterior = fit.idata.posterior
    draws = {
        "log_alpha": np.log(posterior["alpha"]),
        "log_sigma2": np.log(posterior["sigma2"]),
        "n_events": posterior["n_events"],
    }
    pairs = [(values, expected[name]) for name, values in draws.items()]
    pairs += [(posterior["weight"].sel(component=name), own) for name, own in (expected.get("weight") or {}).items()]
    for values, own in pairs:
        assert_mean(values, own["mean"], own["mcse"], errors=4)
    found = dict(zip(fit.events()["clade"], fit.events()["probability"], strict=True))
    for event in expected["events"]:
        assert found[frozenset(event["clade"])] == pytest.approx(event["probability"], abs=0.03)


def expected_of(name):
    return json.loads((SHIFTS / name / "expected.json").read_text())


@needs_reference
@pytest.mark.parametrize("number", range(6))
def test_reference_lizards(number):
    expected = expected_of("lizards")["mixtures"][number]
    # The second mixes slowest, and the reference's own error there takes most of the tolerance.
    draws = 3000 if number == 1 else 1000
    fit = lizard_fit(expected["hypotheses"], expected["optimum_sd"], expected["weight_concentration"], draws=draws)
    check_against(fit, expected)
    assert fit.log_evidence == pytest.approx(expected["log_evidence"], abs=0.1)


@needs_reference
def test_reference_lizards_without_events():
    for name, expected in expected_of("lizards")["log_evidence_without_events"].items():
        assert lizard_fit([name] if name != "one_optimum" else [], events=False).log_evidence == pytest.approx(
            expected, abs=0.1
        )


@needs_reference
def test_reference_turtles():
    priors = {"alpha": pm.HalfCauchy.dist(0.1), "sigma2": pm.HalfCauchy.dist(0.1), "optimum": pm.Normal.dist(3.5, 1.5)}
    fit = pc.mixture_ou(
        pc.example("turtles"), "log_length", {}, priors=priors | {"n_events": capped_poisson(10, 50)}, seed=1
    )
    check_against(fit, expected_of("turtles"))


@needs_reference
def test_the_papers_simulations_give_escape_a_high_weight_and_a_low_one():
    def weight(name, optimum):
        regimes, means = pc.read_regimes(SHIFTS / "lizards" / f"{name}.simmap"), []
        for seed in range(5):
            study = pc.simulate.under_regimes(
                regimes, alpha=0.15, sigma2=0.001, optimum=optimum, trait="FG.frac", seed=seed
            )
            means.append(
                lizard_fit(["escape"], study=study, max_thinning=8)
                .idata.posterior["weight"]
                .sel(component="escape")
                .mean()
            )
        return np.mean(means)

    assert weight("escape", {"ME": 0.5, "FE": 0.7, "CE": 0.3}) > 0.6
    assert weight("phrynosoma", {"other": 0.6, "Phrynosoma": 0.3}) < 0.3


@pytest.mark.parametrize("optimum", [pm.Normal.dist(1, 2), pm.StudentT.dist(4, mu=1, sigma=2)])
def test_pm_sample_gives_the_same_posterior(optimum):
    fit = pc.mixture_ou(FIVE, "y", {"wet": WET}, priors={"optimum": optimum, "n_events": pm.Poisson.dist(1)}, seed=1)
    with fit.pymc:
        theirs = pm.sample(2500, tune=200, chains=2, cores=1, random_seed=1, quiet=True).posterior
    for name, function in {"weight": np.asarray, "n_events": np.asarray, "alpha": np.log, "sigma2": np.log}.items():
        ours, other = (
            function(posterior[name].values).reshape(*posterior[name].shape[:2], -1)[..., 0]
            for posterior in (fit.idata.posterior, theirs)
        )
        assert_mean(other, ours.mean(), ours.std() / np.sqrt(2000))
