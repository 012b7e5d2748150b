"""Predictive densities and evidences, against dense quadrature and against refits."""

import dataclasses
import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import logsumexp
from scipy.stats import halfnorm, norm

import phylocause as pc
from phylocause.inference.settings import settings
from phylocause.models.checks.comparing.causal import _state_chances, causal_densities
from phylocause.models.checks.comparing.folds import clade_folds
from phylocause.models.checks.comparing.masks import mask_space
from phylocause.models.checks.comparing.nodes import SharedNodes
from phylocause.models.checks.comparing.parts import CausalPart, MarkovPart, RegimePart
from phylocause.models.checks.comparing.scores import leave_species_out
from phylocause.models.variables import study_layout
from support import dense_covariance, dense_kernel, hansen_weights, small_study

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.InputWarning")
QUICK = {"seed": 1, "cores": 1, "chains": 2}


def dense_log_density(values, mean, covariance, kept):
    """Of the kept values, for a stack of means and covariances."""
    gaps, own = (values - mean)[..., kept], covariance[..., kept, :][..., kept]
    squares = (gaps * np.linalg.solve(own, gaps[..., None])[..., 0]).sum(axis=-1)
    return -0.5 * (squares + np.linalg.slogdet(2 * np.pi * own)[1])


def log_grid(low, high, count):
    """Points, and the log of the width that each stands for."""
    points = np.geomspace(low, high, count)
    return points, np.log(points * np.log(high / low) / (count - 1))


def assert_scores(table, expected):
    assert not table.unreliable.any() and table.mcse.median() < 0.05
    assert (abs(table.elpd - expected) < 5 * table.mcse + 0.01).all()


def scores_of(comparison, name):
    return comparison.pointwise().loc[name]


def test_a_draws_density_is_that_of_the_dense_model():
    """With coefficients and the species' own event integrated out, under OU."""
    study = small_study(12)
    priors = {
        "event_rate": pm.LogNormal.dist(2.5, 0.1),
        "jump_ratio": pm.LogNormal.dist(0, 0.5),
        "intercept": pm.Normal.dist(1, 3),
        "effect": pm.Normal.dist(0, 2),
    }
    draws = pc.Model("x -> y", study, process="ou", priors=priors).fit(draws=300, **QUICK)._record.main.draws
    spec, layout, data = draws.spec, draws.spec.layout, study.traits.loc[study.tree.tips]
    ours = causal_densities(spec, draws, None, 6, np.random.default_rng(0))
    assert any(np.isin(state.events, layout.branches.tip_nodes).any() for state in draws.states(6))
    for state, row in zip(draws.states(6), ours, strict=True):
        value = spec.in_units(state.parameters)
        for tip, node in enumerate(layout.branches.tip_nodes):
            chance, terms = -np.expm1(-value["event_rate"] * layout.branches.share[node]), []
            for has_event in (0, 1):
                events, total = [e for e in state.events if e != node] + [node] * has_event, 0.0
                for name in "xy":
                    ratio, alpha = value["jump_ratio"], value[f"alpha[{name}]"]
                    covariance = dense_covariance(layout, "ou", value[f"sigma[{name}]"], events, ratio, alpha=alpha)
                    covariance += 9 + 4 * np.outer(data.x, data.x) * (name == "y")
                    for sign, kept in ((1, data.index != ""), (-1, data.index != layout.tips[tip])):
                        total += sign * dense_log_density(data[name].to_numpy(), 1.0, covariance, kept)
                terms.append(total + np.log(chance if has_event else 1 - chance))
            assert row[tip] == pytest.approx(logsumexp(terms), abs=1e-6)


def test_scores_and_evidence_match_quadrature_with_individuals():
    base, rng = small_study(14), np.random.default_rng(0)
    rows = base.traits.iloc[np.r_[0:14, 0:8, 0:3]].rename_axis("species").reset_index()
    rows["y"] += rng.normal(0, 0.7, len(rows))
    study, tip = pc.Study(base.tree, rows), pd.Index(base.tree.tips).get_indexer(rows.species)
    priors = {"intercept": pm.Normal.dist(0, 5), "sigma": pm.HalfNormal.dist(2), "within_sd": pm.HalfNormal.dist(1)}
    with pytest.warns(pc.InputWarning, match="never varies"):
        models = {
            "x": pc.Model(
                "x -> y", study, process="brownian", events=False, priors=priors | {"effect": pm.Normal.dist(0, 1)}
            ),
            "none": pc.Model("y", study, process="brownian", events=False, priors=priors),
        }
    (sigma, by_sigma), (within, by_within) = log_grid(0.02, 8, 40), log_grid(0.1, 5, 40)
    prior = np.add.outer(halfnorm.logpdf(sigma, scale=2) + by_sigma, halfnorm.logpdf(within) + by_within)
    covariance = sigma[:, None, None, None] ** 2 * dense_kernel(study.tree, "brownian")[np.ix_(tip, tip)]
    covariance = covariance + within[:, None, None] ** 2 * np.eye(len(rows)) + 25 + np.outer(rows.x, rows.x)

    def evidence(species):
        return logsumexp(prior + dense_log_density(rows.y.to_numpy(), 0, covariance, rows.species.isin(species).values))

    everyone, row = set(rows.species), pc.compare(models, method="evidence", **QUICK).loc["x"]
    assert row.se < 0.03
    assert row.log_evidence == pytest.approx(evidence(everyone), abs=4 * row.se)
    ours = scores_of(pc.compare(models, **QUICK), "x")
    assert_scores(ours, [evidence(everyone) - evidence(everyone - {s}) for s in ours.index])
    ours = scores_of(pc.compare(models, method="clade", **QUICK), "x")
    rests = [everyone - set(ours.index[ours.fold == fold]) for fold in ours.fold]
    expected = [evidence(rest | {s}) - evidence(rest) for s, rest in zip(ours.index, rests, strict=True)]
    assert_scores(ours, expected)


@pytest.mark.parametrize("outcome", [None, "x", "y"])
def test_a_noisy_and_missing_cause_is_integrated_out(outcome):
    base = pc.simulate.traits(pc.simulate.yule(10, height=7.0, seed=2), "x -> y", {"x -> y": 0.8}, sigma=0.6, seed=2)
    frame = base.traits.loc[base.tree.tips].assign(error=1.0)
    frame.iloc[0, 0] = frame.iloc[1, 1] = np.nan
    sigma = pm.LogNormal.dist(-0.3, 0.25)
    priors = {"intercept": pm.Normal.dist(0, 3), "sigma": sigma, "effect": pm.Normal.dist(0.8, 0.3)}
    options = {"process": "brownian", "events": False, "se": {"x": "error"}, "priors": priors}
    part = CausalPart(pc.Model("x -> y", pc.Study(base.tree, frame), **options)._spec, settings(**QUICK))

    kernel, values = dense_kernel(base.tree, "brownian"), np.r_[frame.x, frame.y]
    grid = np.array(list(itertools.product(np.linspace(-4, 4, 13), repeat=3)))
    prior, covariances = norm.logpdf(grid).sum(axis=1), []
    for u, v, w in grid:
        x, y, b = np.exp(0.5 * u - 0.6) * kernel + 9, np.exp(0.5 * v - 0.6) * kernel + 9, 0.8 + 0.3 * w
        covariances.append(np.block([[x + np.eye(10), b * x], [b * x, b * b * x + y]]))

    def evidence(hidden):
        kept = ~np.isnan(values) & ~np.isin(np.arange(20), hidden)
        return logsumexp(prior + dense_log_density(values, 0, np.array(covariances), kept))

    whole, places = evidence([]), {None: [0, 10], "x": [0], "y": [10]}[outcome]
    expected = pd.Series([whole - evidence(np.add(places, i)) for i in range(10)], frame.index)
    source = outcome and (outcome, None)
    ours = leave_species_out(part, frame.index[2:] if outcome else frame.index, source, 2).table
    assert_scores(ours, expected[ours.index])
    hidden = np.array(part.spec.layout.tips) == frame.index[3]
    refitted = logsumexp(part.densities(part.refit(hidden, source)[0], source, 200)[:, hidden]) - np.log(200)
    assert refitted == pytest.approx(expected.iloc[3], abs=0.12)


def with_diet(n_tips, seed):
    base = small_study(n_tips, seed)
    diet = np.where(base.traits.x > base.traits.x.median(), "fruit", "leaves")
    return base.tree, base.traits.assign(diet=diet, y=base.traits.y + (diet == "fruit"))


def assert_equals_refits(part, species, outcome=None):
    ours = leave_species_out(part, pd.Index(species), outcome, 0).table
    assert not ours.unreliable.any()
    for name in species:
        hidden = np.array(part.spec.layout.tips) == name
        densities = np.exp(part.densities(part.refit(hidden, outcome)[0], outcome, 300)[:, hidden])
        error = densities.std() / densities.mean() / np.sqrt(len(densities))
        assert ours.elpd[name] == pytest.approx(
            np.log(densities.mean()), abs=5 * np.hypot(error, ours.mcse[name]) + 0.01
        )


def test_leaving_out_equals_refits_with_events_and_an_unsure_discrete_cause():
    tree, frame = with_diet(20, 1)
    frame.loc[frame.index[0], "diet"] = None
    part = CausalPart(pc.Model("diet -> y", pc.Study(tree, frame))._spec, settings(**QUICK))
    assert_equals_refits(part, frame.index[:2])


def test_a_discrete_causes_chances_allow_for_an_event_on_its_own_branch():
    """Against the Markov core's marginals, with that tip unknown and its event switched off and on."""
    tree, frame = with_diet(12, 1)
    spec = pc.Model("diet -> y", pc.Study(tree, frame))._spec
    [character], node = spec.characters, spec.layout.branches.tip_nodes[4]
    state = next(CausalPart(spec, settings(draws=50, **QUICK)).posterior[0].states())
    space, rates = mask_space(character.space, np.arange(12) == 4, None), state.markov(character)[1]["rates"]
    expected = np.array([space.marginals(rates, events=events)[node] for events in ([], [node])])
    for events in ([], [node]):
        ours = _state_chances(dataclasses.replace(state, events=np.array(events, int)), character, 2)
        assert ours[:, 4] == pytest.approx(expected)


def test_hansens_scores_match_quadrature():
    tree, frame = with_diet(14, 3)
    study = pc.Study(tree, frame)
    regimes = pc.paint_column(study, "diet")
    priors = {"alpha": pm.LogNormal.dist(-1, 0.5), "sigma2": pm.LogNormal.dist(1, 0.5), "optimum": pm.Normal.dist(1, 4)}
    fit = pc.hansen(study, "y", regimes, priors=priors, **QUICK)
    grid, y = np.array(list(itertools.product(np.linspace(-5, 5, 21), repeat=2))), frame.y[regimes.tree.tips]
    covariances = []
    for u, v in grid:
        weights, alpha = hansen_weights(regimes, np.exp(u / 2 - 1)), np.exp(u / 2 - 1)
        covariances.append(np.exp(v / 2 + 1) * dense_kernel(regimes.tree, "ou", alpha=alpha) + 16 * weights @ weights.T)
    prior = norm.logpdf(grid).sum(axis=1)
    whole, *less = (
        logsumexp(prior + dense_log_density(y.to_numpy(), 1.0, np.array(covariances), y.index != name))
        for name in ("", *y.index)
    )
    ours = leave_species_out(RegimePart(fit._record.spec, settings(**QUICK), fit._record), y.index, None, 3)
    assert_scores(ours.table, whole - np.array(less))


@pytest.mark.parametrize("priors", [None, {"optimum": pm.StudentT.dist(5, mu=2, sigma=3)}], ids=["normal", "drawn"])
def test_leaving_out_equals_refits_with_shifts(priors):
    study = small_study(16)
    model = pc.Model("x -> y; y [events=shifts]", study, priors=priors)
    assert_equals_refits(RegimePart(model._spec, settings(**QUICK)), study.species[:1])


def test_an_odd_species_under_shifts_is_refitted():
    base = small_study(16)
    frame = base.traits
    frame.iloc[5, 1] += 25
    part = RegimePart(pc.Model("y [events=shifts]", pc.Study(base.tree, frame))._spec, settings(draws=150, **QUICK))
    assert leave_species_out(part, frame.index[5:6], None, 0).table.unreliable.all()


def test_markov_scores_match_quadrature_and_refits():
    tree, frame = with_diet(16, 1)
    study, prior = pc.Study(tree, frame), {"rate": pm.LogNormal.dist(-2, 0.7)}
    fit, grid = pc.mk(study, "diet", rates="equal", priors=prior, **QUICK), np.linspace(-5, 5, 21)

    def evidence(hidden):
        own, levels = pc.Study(tree, frame.assign(diet=frame.diet.mask(frame.index == hidden))), ["fruit", "leaves"]
        logs = [pc.mk_loglik(own, "diet", pd.DataFrame(np.exp(0.7 * u - 2), levels, levels)) for u in grid]
        return logsumexp(logs + norm.logpdf(grid))

    species, whole = frame.index[:6], evidence("")
    ours = leave_species_out(MarkovPart(fit._record.spec, settings(**QUICK), fit._record), species, None, 0)
    assert_scores(ours.table, [whole - evidence(name) for name in species])

    frame["size"] = np.where(frame.y > frame.y.quantile(0.4), "big", "small")
    pair = MarkovPart(pc.Model("diet -> size", pc.Study(tree, frame), timing="history")._spec, settings(**QUICK))
    assert_equals_refits(pair, species[:1], ("size", None))


def test_a_shared_node_is_one_part():
    tree, frame = with_diet(14, 1)
    study, shared = pc.Study(tree, frame), SharedNodes(settings(**QUICK))
    for graph in ("diet -> x -> y", "diet -> x; diet -> y", "diet -> x -> y; diet -> y"):
        shared.of(pc.Model(graph, study, events=False)._spec)
    assert len(shared.parts) == 5
    shared.of(pc.Model("diet -> x -> y", study, events=False, process={"y": "ou"})._spec)
    assert len(shared.parts) == 6


def test_folds_hold_the_largest_clades_of_a_tenth():
    layout = study_layout(small_study(95))
    clade, fold = clade_folds(layout, np.ones(95, bool))
    wanted = [v for v in range(layout.n_nodes) if layout.size[v] <= 9 < layout.size[layout.branches.parent[v]]]
    tips = np.array(layout.tips)
    assert {frozenset(tips[clade == c]) for c in clade} == {frozenset(layout.clade(v)) for v in wanted}
    assert all(len(set(fold[clade == c])) == 1 for c in clade)
    sizes = [0] * 10
    for size in sorted(layout.size[wanted], reverse=True):
        sizes[sizes.index(min(sizes))] += size
    assert sorted(np.bincount(fold)) == sorted(sizes)
