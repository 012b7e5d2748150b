import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import null_space
from scipy.special import logsumexp

import phylocause as pc
from phylocause.inference.settings import settings
from phylocause.models.priors import prior_density
from phylocause.models.shapes.allometry import specify_allometry
from phylocause.models.shapes.causal import kernel
from phylocause.models.shapes.causal.chains import ShapeChains, new_chain, new_problem
from shape_cases import apes, assert_close, invented, labelled
from support import assert_mean

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.InputWarning")
SHORT = {"seed": 1, "chains": 2, "cores": 1}


def slow_density(scores, dimension, rows, shrinkage, sigma):
    """Row by row, each a multivariate t given those before it."""
    free = null_space(np.ones((1, len(scores)))).T
    white = np.linalg.solve(
        np.linalg.cholesky(free @ rows @ free.T), free @ np.pad(scores, ((0, 0), (0, dimension - scores.shape[1])))
    )
    total = -dimension / 2 * np.linalg.slogdet(free @ rows @ free.T)[1]
    for at, row in enumerate(white):
        scale = (shrinkage * sigma**2 * np.eye(dimension) + white[:at].T @ white[:at]) / (shrinkage + at)
        total += stats.multivariate_t(shape=scale, df=shrinkage + at).logpdf(row)
    return total


def pymc_density(model, values):
    point = {model.rvs_to_values[variable]: values[variable.name] for variable in model.free_RVs}
    return sum(
        term.eval(point, mode="FAST_COMPILE", on_unused_input="ignore")
        for term in model.replace_rvs_by_values(model.potentials)
    )


@pytest.fixture(scope="module")
def wide():
    """More coordinates than specimens."""
    shapes = pc.procrustes(labelled(invented(9, 6), x=np.arange(9.0), group=list("abc") * 3))
    return specify_allometry(shapes, "group", "x", None)


def test_allometry_has_the_density_of_its_definition_and_of_its_pymc_model(wide):
    for candidate in wide.candidates.values():
        values = np.array([0.7, 3.0, 1.2, 0.6, 0.3])[: len(candidate.parameters)]
        rows = np.eye(9) + (candidate.design * values[candidate.scale_of] ** 2) @ candidate.design.T
        [ours] = candidate.log_likelihood(values[None])
        assert_close(ours, slow_density(wide.response.scores, 11, rows, 3.0, 0.7))
        logs = {p.name: np.log(value * p.unit) for p, value in zip(candidate.parameters, values, strict=True)}
        assert_close(pymc_density(candidate.pymc(), logs), ours)


def test_slopes_are_drawn_as_through_the_covariance(wide):
    candidate, rng, count = wide.candidates["separate"], np.random.default_rng(1), 4000
    values, wanted = np.array([0.7, 3.0, 1.2, 0.6, 0.8]), np.eye(7)[4:6] + np.eye(7)[3]
    x, y = candidate.design, np.pad(wide.response.scores, ((0, 0), (0, 3)))
    spread = np.linalg.inv(x.T @ x + np.diag(values[candidate.scale_of] ** -2))
    mean = spread @ x.T @ y
    covariances = stats.invwishart(3 + 11 - 1 + 8, 3 * 0.7**2 * np.eye(11) + y.T @ y - y.T @ x @ mean).rvs(count, rng)
    noise = (
        np.linalg.cholesky(spread) @ rng.normal(size=(count, 7, 11)) @ np.linalg.cholesky(covariances).swapaxes(1, 2)
    )
    slow, fast = wanted @ (mean + noise), candidate.coefficients(np.tile(values, (count, 1)), wanted, rng)
    for statistic in (
        lambda b: (b[:, 0] ** 2).sum(axis=1),
        lambda b: (b[:, 0] * b[:, 1]).sum(axis=1),
        lambda b: b[:, 1, 0],
        lambda b: b[:, 1, -1],
    ):
        assert stats.ks_2samp(statistic(slow), statistic(fast)).pvalue > 1e-3


def test_the_evidence_for_a_slope_matches_quadrature():
    fit = pc.shapes.allometry(pc.procrustes(labelled(invented(12, 5, 2), x=np.arange(12.0))), x="x", **SHORT)
    logs = []
    for candidate in fit.spec.candidates.values():
        axes = [np.linspace(-2, 1.5, 50), np.linspace(-3, 10, 27), np.linspace(-11, 2, 27)][: len(candidate.parameters)]
        grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
        logs.append(logsumexp(candidate.log_posterior(grid)) + sum(np.log(own[1] - own[0]) for own in axes))
    assert abs(np.diff(fit.models["log_bf"]) - np.diff(logs)) < 4.5 * np.linalg.norm(fit.models["log_bf_se"])


def test_the_apes_have_separate_allometries_and_a_copy_of_one_does_not():
    fit = pc.shapes.allometry(apes(), "species", **SHORT)
    assert fit.converged and fit.weights["separate"] > 0.99
    # Noise widens the angles that least squares gives.
    assert (
        fit.angles["mean"] < pc.shapes.mancova(apes(), "species", permutations=0, bootstrap=0).pairs["angle"] + 2
    ).all()
    gorillas = apes().subset(where={"species": "gorilla"})
    halves = gorillas.with_table(pd.DataFrame({"half": (["a", "b"] * 30)[:59]}, gorillas.names))
    assert pc.shapes.allometry(halves, "half", **SHORT).weights.idxmax() == "common"


def tiny_model(**options):
    tree = pc.Tree.from_newick("[&R] ((a:1,b:1):1,(c:1.5,d:1.5,e:0.5):0.5);")
    rng, names = np.random.default_rng(3), list("aabcde")
    values = rng.normal(size=(6, 7)) + 3 * rng.normal(size=7) * np.isin(names, ["a", "b"])[:, None]
    return pc.Model(
        "x -> y", pc.Study(tree, pd.DataFrame(values, names, ["x", *(f"y[{at}]" for at in range(6))])), **options
    )


def test_the_kernel_and_pymc_have_the_density_of_the_definition():
    model, rng = tiny_model(), np.random.default_rng(1)
    spec, problem = model._spec, new_problem(model._spec)
    chain, layout = new_chain(spec, rng), spec.layout
    chain.events[[1, 3]] = 1
    value = {
        p.key: 1 / (1 + np.exp(-u)) if p.name == "pagel_lambda" else np.exp(u)
        for p, u in zip(spec.parameters, chain.u, strict=True)
    }
    shared = spec.study.tree.covariance().loc[list(layout.tips), list(layout.tips)].to_numpy() / 2
    reach = np.array([[tip in layout.clade(node) for tip in layout.tips] for node in (1, 3)], float)
    cause, shape = spec.nodes
    rows = {
        name: value[f"pagel_lambda[{name}]"] * (shared - np.diag(np.diag(shared)))
        + np.diag(np.diag(shared))
        + value["jump_ratio"] * reach.T @ reach
        for name in "xy"
    }
    x, free = shape.columns[:, :1], null_space(np.ones((1, 5))).T
    rows["y"] += value["effect_scale[x -> y]"] ** 2 * x @ x.T + np.diag(
        value["within_ratio[y]"] / np.array([2, 1, 1, 1, 1])
    )
    slow = [
        stats.multivariate_normal(cov=value["sigma[x]"] ** 2 * free @ rows["x"] @ free.T).logpdf(
            free @ cause.columns[:, 0]
        ),
        slow_density(shape.response.scores, 6, rows["y"], value["shrinkage[y]"], value["sigma[y]"]),
    ]
    # Contrasts and an orthonormal basis differ in volume by the root of the number of species.
    ours = [kernel._pass(problem, chain, k, np.True_) for k in range(2)]
    assert_close(ours, np.array(slow) + np.array([1, 6]) * -np.log(5) / 2, 1e-5)
    point = {"events": chain.events.astype(int)}
    point |= {p.key: u + np.log(p.unit) for p, u in zip(spec.parameters, chain.u, strict=True)}
    for name in ("pagel_lambda", "shrinkage", "within_ratio", "effect_scale"):
        point[name] = [point[p.key] for p in spec.parameters if p.name == name]
    assert_close(pymc_density(model.pymc, point), sum(ours))


def test_the_sampler_agrees_with_importance_sampling_over_every_set_of_events():
    spec, rng, count = tiny_model(process="brownian")._spec, np.random.default_rng(1), 1500
    chains = ShapeChains(spec, settings(seed=1).generators(0, 2), 1)
    chains.warm_up()
    draws, chain = chains.sample(4000), new_chain(spec, rng)
    u = np.log(np.column_stack([own.ravel() for own in draws.values.values()]))
    proposal = stats.multivariate_t(u.mean(axis=0), np.cov(u.T), df=6, seed=rng)
    points, share = proposal.rvs(count), spec.layout.branches.share
    sets = np.array(
        [own for own in itertools.product([0, 1], repeat=len(share)) if not np.array(own)[share == 0].any()]
    )
    chosen = np.array([rng.choice(len(sets), 8, replace=False) for _ in points])
    logs = np.empty(chosen.shape)
    for at, point in enumerate(points):
        chain.u[:], hazard = point, np.exp(point[-1]) * share
        for place, events in enumerate(sets[chosen[at]]):
            chain.events[:] = events
            prior = np.log(-np.expm1(-hazard[events > 0])).sum() - hazard[events == 0].sum()
            logs[at, place] = prior + sum(kernel._pass(chains.problem, chain, k, np.True_) for k in range(2))
    logs += (
        sum(prior_density(p, own) for p, own in zip(spec.parameters, points.T, strict=True)) - proposal.logpdf(points)
    )[:, None]
    weights = np.exp(logs - logsumexp(logs))
    for sampled, values in (
        (draws.in_units()["n_events"], sets.sum(axis=1)[chosen]),
        *((u[:, at].reshape(2, -1), points[:, [at]]) for at in range(u.shape[1])),
    ):
        mean = (weights * values).sum()
        assert_mean(sampled, mean, np.linalg.norm((weights * (values - mean)).sum(axis=1)))


@pytest.mark.parametrize(
    ("options", "verdict"), [({"effect": 0.7}, "replicated"), ({"jump": 8}, "singular"), ({}, "unsupported")]
)
def test_verdicts(options, verdict):
    tree = pc.simulate.yule(30, seed=2)
    fit = pc.Model("x -> shape", pc.shapes.simulate(tree, seed=2, **options)).fit(**SHORT)
    assert fit.effects()["verdict"].item() == verdict
    assert (fit.events()["probability"].iloc[0] > 0.9) == ("jump" in options)
    assert (fit.effects()["log_bf"].item() > 3) == ("effect" in options)


def test_an_effect_on_a_shape_has_the_length_and_direction_of_least_squares_when_data_abound():
    study = pc.shapes.simulate(pc.simulate.yule(150, seed=1), effect=1.5, seed=1)
    fit = pc.Model("x -> shape", study, process="brownian", events=False).fit(**SHORT)
    slope, row = pc.shapes.pgls(study, "x", permutations=0, bootstrap=0).coefficients[1], fit.effects().iloc[0]
    assert_close(fit.vectors()["x -> shape"], slope, 0.02)
    assert abs(row["mean"] - np.linalg.norm(slope)) < row["sd"] / 2
    assert row["verdict"] == "untested"


def test_a_factor_with_one_origin_is_singular_and_measurements_may_cause_one_another():
    tree = pc.simulate.yule(30, seed=2)
    clade = max((tree.clade(tree.tips[:count]).tips for count in range(2, 15)), key=lambda tips: len(tips) % 30)
    traits = pc.shapes.simulate(tree, jump=8, clade=clade, seed=1).traits
    traits = traits.assign(diet=np.where(traits.index.isin(clade), "fruit", "leaves"))
    traits["z"] = pc.shapes.simulate(tree, seed=5).traits["x"]
    traits["w"] = 2 * traits["z"] + 0.3 * pc.shapes.simulate(tree, seed=6).traits["x"]
    effects = pc.Model("diet -> shape; z -> w; w -> shape", pc.Study(tree, traits)).fit(**SHORT).effects()
    assert effects.loc["diet[leaves] -> shape", ["replicates", "verdict"]].tolist() == [1, "singular"]
    alone = pc.pgls(pc.Study(tree, traits), "w ~ z").coefficients.iloc[1].iloc[0]
    assert abs(effects.loc["z -> w", "mean"] - alone) < effects.loc["z -> w", "sd"]


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        ("shape -> x", {}, "only be an outcome"),
        ("x -> shape", {"process": "ou"}, "must be one of"),
        ("x -> shape", {"se": {"x": "size"}}, "cannot use 'se'"),
    ],
)
def test_refusals(graph, options, message):
    with pytest.raises(pc.InputError, match=message):
        pc.Model(graph, pc.shapes.simulate(pc.simulate.yule(8, seed=1), seed=1), **options)


def test_a_sample_of_trees_gives_the_mixture_of_each_trees_fit(tmp_path):
    trees = [pc.simulate.yule(20, seed=seed) for seed in (1, 2)]
    traits = pc.shapes.simulate(trees[0], effect=1.5, seed=1).traits
    fit = pc.Model("x -> shape", pc.Study(trees, traits)).fit(**SHORT)
    each, row = fit.by_tree(), fit.effects().iloc[0]
    assert each["mean"].nunique() == 2
    assert row["verdict"] == "replicated"
    draws = fit.idata["posterior"]["effect"].values
    assert_close(row[["mean", "sd", "low"]], [draws.mean(), draws.std(), np.quantile(draws, 0.025)], 1e-3)
    assert set(fit.events()["support"]) == {0.5, 1}
    again = pc.load(fit.save(tmp_path / "pooled.nc"))
    assert again.summary() == fit.summary()
    assert "replicated on 2" in again.summary()
    assert again.plot("grids").axes
