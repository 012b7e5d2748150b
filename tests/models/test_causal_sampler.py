"""The compiled sampler against dense algebra, enumeration and PyMC."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats
from scipy.special import logsumexp, softmax

import phylocause as pc
from phylocause.inference.densities import LOG, log_priors
from phylocause.inference.jit import kernel
from phylocause.models.causal.sampler.chains import CausalChains
from phylocause.models.causal.sampler.likelihood import refresh_character, refresh_node
from phylocause.models.causal.sampler.state import column_parameters
from phylocause.models.labels import grouped
from support import assert_mean, dense_covariance, dense_kernel, small_study


def held(value):
    """A prior that holds a parameter all but fixed."""
    return pm.Uniform.dist(value * 0.9999, value * 1.0001)


def gaussian_posterior(design, covariance, y, prior_sd):
    """The log evidence, and the coefficients' posterior mean."""
    marginal = covariance + design * prior_sd**2 @ design.T
    return stats.multivariate_normal.logpdf(y, cov=marginal), prior_sd**2 * (design.T @ np.linalg.solve(marginal, y))


@pytest.mark.parametrize(("process", "shape"), [("lambda", {"pagel_lambda": 0.7}), ("ou", {"alpha": 0.4})])
def test_the_posterior_and_bayes_factor_match_enumeration(process, shape):
    tree = pc.Tree.from_newick("((a:1,b:0.6):1,((c:0.5,d:0.5):0.7,e:1.2):0.8);")
    x, y = np.array([0.1, -0.6, 3.2, 4.1, 0.5]), np.array([0.4, -0.2, 2.6, 3.3, -0.7])
    priors = {
        "sigma": held(0.6),
        "jump_ratio": held(8.0),
        "effect": pm.Normal.dist(0, 1),
        "intercept": pm.Normal.dist(0, 3),
    }
    priors |= {name: held(value) for name, value in shape.items()}
    model = pc.Model(
        "x -> y", pc.Study(tree, pd.DataFrame({"x": x, "y": y}, tree.tips)), process=process, priors=priors
    )
    fit, layout = model.fit(draws=4000, seed=1), model._spec.layout

    branches, rates = np.arange(1, layout.n_nodes), np.linspace(0.005, 15, 1500)
    patterns = np.array(list(itertools.product([0, 1], repeat=len(branches))))
    by_rate = patterns @ np.log(np.expm1(np.outer(layout.branches.share[branches], rates))) - 2 * rates
    with_arrow, without, slopes = logsumexp(by_rate, axis=1), logsumexp(by_rate, axis=1), []
    for row, pattern in enumerate(patterns):
        covariance, ones = dense_covariance(layout, process, 0.6, branches[pattern > 0], 8.0, **shape), np.ones((5, 1))
        of_x, of_y = (gaussian_posterior(ones, covariance, trait, np.array([3.0]))[0] for trait in (x, y))
        regression, mean = gaussian_posterior(np.column_stack([ones, x]), covariance, y, np.array([3.0, 1.0]))
        with_arrow[row] += of_x + regression
        without[row] += of_x + of_y
        slopes.append(mean[1])
    weights, posterior = softmax(with_arrow), fit.idata.posterior

    assert_mean(posterior["effect"][..., 0], weights @ slopes)
    assert_mean(posterior["n_events"], weights @ patterns.sum(axis=1))
    assert_mean(posterior["event_rate"], weights @ softmax(by_rate, axis=1) @ rates)
    log_bf = fit._record.main.log_bf["x -> y"]
    assert log_bf.value == pytest.approx(logsumexp(with_arrow) - logsumexp(without), abs=4.5 * log_bf.error)
    events = fit.events()
    assert len(events) == 7
    for clade, probability in zip(events["clade"], events["probability"], strict=True):
        same = [layout.clade(node) in (clade, set(tree.tips) - set(clade)) for node in branches]
        assert probability == pytest.approx(weights @ patterns[:, same].any(axis=1), abs=4.5 * 0.5 / np.sqrt(8000))


@pytest.mark.parametrize(
    ("slope", "prior", "density"),
    [
        (0.2, pm.Normal.dist(0, 1), stats.norm(0, 1)),
        (1.0, pm.Normal.dist(0.5, 2), stats.norm(0.5, 2)),
        (30.0, pm.Normal.dist(0, 20), stats.norm(0, 20)),
        (0.2, pm.HalfNormal.dist(1), stats.halfnorm(0, 1)),
        (3.0, pm.StudentT.dist(3, mu=0, sigma=1), stats.t(3)),
        (1.0, pm.Truncated.dist(pm.Cauchy.dist(0, 1), lower=0), stats.halfcauchy()),
    ],
)
def test_weak_and_overwhelming_evidence_match_quadrature(slope, prior, density):
    study = small_study(40, slope=slope)
    priors = {"effect": prior, "sigma": pm.LogNormal.dist(0, 2), "intercept": pm.Normal.dist(0, 5)}
    fit = pc.Model("x -> y", study, process="brownian", events=False, priors=priors).fit(seed=1)
    x, y, kernel_ = study.traits["x"].to_numpy(), study.traits["y"].to_numpy(), dense_kernel(study.tree, "brownian")
    draws, log_sigmas = fit.idata.posterior["effect"][..., 0], np.linspace(-3, 6, 500)
    step = float(draws.std()) / 30
    slopes = np.append((np.round(float(draws.mean()) / step) + np.arange(-300, 300) + 0.5) * step, 0.0)
    grid = [
        stats.multivariate_normal.logpdf(y - slopes[:, None] * x, cov=np.exp(2 * s) * kernel_ + 25) for s in log_sigmas
    ]
    likelihood = logsumexp(np.array(grid) + stats.norm.logpdf(log_sigmas, 0, 2)[:, None], axis=0)
    joint = likelihood[:-1] + density.logpdf(slopes[:-1])

    assert_mean(draws, softmax(joint) @ slopes[:-1])
    log_bf = fit._record.main.log_bf["x -> y"]
    assert log_bf.error < 0.15 + 0.005 * abs(log_bf.value)
    # The path's error is itself estimated from four chains, so it gets a floor.
    assert log_bf.value == pytest.approx(
        logsumexp(joint) + np.log(step) - likelihood[-1], abs=4.5 * max(log_bf.error, 0.05)
    )


def messy_study():
    """Individuals, standard errors, gaps in causes and outcomes, and a polymorphic factor."""
    rng, tree = np.random.default_rng(5), pc.simulate.birth_death(16, fossils=True, height=20.0, seed=5)
    given = pd.DataFrame({"g": rng.choice(["a", "b", "c"], tree.n_tips)}, tree.tips)
    effects = {"x -> m": 0.8, "m -> y": 0.5, "g[b] -> y": 3.0}
    frame = pc.simulate.traits(tree, "x -> m; m + g -> y", effects, given=given, seed=5).traits
    frame.iloc[[1, 6], 0] = [None, "a&b"]
    frame.iloc[[2, 3], 1], frame.iloc[[3, 4, 9], 2], frame.iloc[[3, 9], 3] = np.nan, np.nan, np.nan
    frame["x_se"] = np.resize([0.0, 1.0, 0.5], len(frame))
    frame = pd.concat([frame, frame.iloc[::2], frame.iloc[::4]])
    frame["m"] += rng.normal(0, 1, len(frame))
    frame["y"] += rng.normal(0, 1, len(frame))
    frame["y_se"] = np.where(np.arange(len(frame)) == 0, 1.0, 0.3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pc.InputWarning)
        study = pc.Study(tree, frame)
    return study


def messy_model(**options):
    with pytest.warns(pc.InputWarning, match="never varies"):
        return pc.Model("x -> m; m^2 + g -> y", messy_study(), **options)


@kernel
def node_log_likelihoods(problem, chain):
    for k in range(len(chain.traits.paired)):
        refresh_node(problem, chain, k)
    refresh_character(problem, chain, len(chain.traits.paired))
    return chain.log_likelihood[0].sum()


@pytest.mark.parametrize("process", ["lambda", {"x": "ou", "m": "early_burst", "y": "iid"}])
def test_pymc_and_the_kernel_agree_in_log_density(process):
    """They may differ by a constant, as one is in the user's units."""
    priors = {
        "effect[x -> m]": pm.Laplace.dist(0, 1),
        "intercept[m]": pm.Normal.dist(1, 5),
        "sigma[y]": pm.Gamma.dist(2, 1),
    }
    model = messy_model(process=process, priors=priors, se={"x": "x_se"})
    plain = remove_value_transforms(model.pymc)
    spec, logp, gaps = model._spec, plain.compile_logp(mode="FAST_COMPILE"), []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        pinned = {p.key: rng.normal() for node in spec.nodes for p in node.coefficients}
        chains = CausalChains(spec, [rng], 1, pinned=pinned)
        [chain], problem = chains.chains, chains.problem
        chain.traits.events[:] = rng.random(spec.layout.n_nodes) < 5 * spec.layout.branches.share
        point, scalars = {"events": chain.traits.events.astype(int)}, list(itertools.chain(*chains.blocks))
        standardised, in_order = dict(pinned), np.argsort(spec.layout.order)

        ours = node_log_likelihoods(problem, chain)
        for index, (parameter, u) in enumerate(zip(scalars, chain.u, strict=True)):
            value = np.exp(u) if parameter.link == LOG else 1 / (1 + np.exp(-u))
            ours += log_priors(problem.priors, index, np.array([u]))[0] - np.log(
                value * (1 if parameter.link == LOG else 1 - value)
            )
            standardised[parameter.key] = value
        hazard = np.exp(chain.u[-1]) * spec.layout.branches.share
        ours += stats.bernoulli.logpmf(chain.traits.events, -np.expm1(-hazard)).sum()
        for parameter in filter(None, column_parameters(spec)):
            value = pinned[parameter.key]
            is_normal = parameter.is_normal
            ours += (
                stats.norm.logpdf(value, *parameter.standard_normal())
                if is_normal
                else stats.laplace.logpdf(value * parameter.unit)
            )
        in_units = spec.in_units(standardised)
        point |= in_units | {name: array for name, (_, array) in grouped(in_units)[0].items()}
        x, m, _, g = spec.variables
        for name, trait, values in (("x_unobserved", x, chain.values[0]), ("m", m, chain.values[1])):
            point[name] = trait.in_units(values[in_order][spec.sampled(trait)[in_order]])
        noisy, unsure = spec.sampled(x) & x.observed, spec.sampled(g)
        ours += stats.norm.logpdf(x.value[noisy], chain.values[0, noisy], np.sqrt(x.known_variance[noisy])).sum()
        point["g where unsure"] = chain.values[3, unsure].astype(int)
        gaps.append(logp({value.name: point[value.name] for value in plain.value_vars}) - ours)
    assert np.isfinite(gaps).all()
    assert np.ptp(gaps) < 1e-7


@pytest.mark.parametrize("messy", [False, True])
def test_pm_sample_gives_the_same_posterior(messy):
    if messy:
        model = messy_model(se={"x": "x_se", "y": "y_se"})
    else:
        model = pc.Model("x -> y", pc.simulate.worst_case(10, clade_size=8, shape="yule", seed=3))
    ours = model.fit(draws=2000, seed=1).idata.posterior
    with model.pymc:
        theirs = pm.sample(1500, tune=500, chains=2, cores=1, random_seed=1, quiet=True, target_accept=0.9).posterior
    for name in {"effect", "sigma", "pagel_lambda", "within_sd", "n_events", "event_rate"} & set(ours):
        for index in np.ndindex(ours[name].shape[2:]):
            compiled = ours[name].values[(..., *index)]
            assert_mean(theirs[name].values[(..., *index)], compiled.mean(), compiled.std() / np.sqrt(1000))


def test_missing_and_noisy_causes_match_the_joint_normal():
    """With the scales held, x and y are jointly normal for each slope."""
    study, se = small_study(14, seed=3), np.resize([0.0, 1.5], 14)
    traits = study.traits.assign(se=se)
    traits.iloc[[2, 3, 8], 0], traits.iloc[[3, 10], 1] = np.nan, np.nan
    priors = {"sigma": held(1.0), "effect": pm.Normal.dist(0, 1), "intercept": pm.Normal.dist(0, 2)}
    model = pc.Model(
        "x -> y", pc.Study(study.tree, traits), process="brownian", events=False, priors=priors, se={"x": "se"}
    )
    fit = model.fit(draws=3000, seed=1)

    shared, data = dense_kernel(study.tree, "brownian") + 4, traits[["x", "y"]].to_numpy().T.ravel()
    seen, slopes, log_weights, filled = ~np.isnan(data), np.linspace(-3, 4, 500), [], []
    for slope in slopes:
        true = np.kron([[1, slope], [slope, slope**2 + 1]], shared)
        joint = (true + np.diag([*se**2, *np.zeros(14)]))[np.ix_(seen, seen)]
        log_weights.append(stats.multivariate_normal.logpdf(data[seen], cov=joint) + stats.norm.logpdf(slope))
        filled.append(true[:, seen] @ np.linalg.solve(joint, data[seen]))
    weights, draws = softmax(log_weights), fit.idata.posterior["effect"][..., 0]
    assert_mean(draws, weights @ slopes)
    assert_mean(draws**2, weights @ slopes**2)
    predicted = pd.concat([fit.predict("x"), fit.predict("y")])
    assert (np.abs(predicted["mean"] - weights @ filled) <= 4.5 * predicted["sd"] / np.sqrt(900) + 1e-9).all()


def test_the_sampler_is_calibrated_on_its_own_prior():
    """Simulation-based calibration: the true value's rank among the draws is uniform."""
    priors = {"effect": pm.Normal.dist(0, 1), "sigma": pm.LogNormal.dist(0, 0.5), "intercept": pm.Normal.dist(0, 1)}
    study = small_study(12)
    template = pc.Model("x -> y", study, priors=priors)
    simulated, ranks, rng = template.simulate(150, seed=1), [], np.random.default_rng(1)
    names = ["effect", "sigma", "pagel_lambda", "jump_ratio", "event_rate", "n_events", "intercept"]
    for number in range(150):
        truth = simulated.isel(draw=number)
        frame = truth[["x", "y"]].to_dataframe()
        spec = pc.Model("x -> y", pc.Study(study.tree, frame), priors=template._spec.given_priors)._spec
        chains = CausalChains(spec, rng.spawn(1), 1)
        chains.warm_up()
        draws = chains.sample(50, 20).in_units
        last = [[key for key in draws if key.split("[")[0] == name][-1] for name in names]
        pairs = [(draws[key], truth[name].values.ravel()[-1]) for key, name in zip(last, names, strict=True)]
        ranks.append([((d < true).sum() + rng.random() * (1 + (d == true).sum())) / 51 for d, true in pairs])
    assert min(stats.kstest(column, "uniform").pvalue for column in np.transpose(ranks)) > 0.001 / len(names)


def test_pymcs_own_tools_work_on_the_model():
    study = small_study(20)
    model = pc.Model("x -> y", study, events=False)
    fit, quick = model.fit(seed=1), {"mode": "FAST_COMPILE"}
    assert list(model.pymc.coords["species"]) == study.species
    thinned = fit.idata.isel(draw=slice(None, None, 10), missing_dims="ignore")
    theirs = pm.sample_posterior_predictive(thinned, model.pymc, random_seed=1, progressbar=False, compile_kwargs=quick)
    spread = fit.simulate(400, seed=1)["y"].std("species")
    assert_mean(theirs.posterior_predictive["y"].std("species"), spread.mean(), spread.std() / 20)
    forced = pm.do(model.pymc, {"effect": np.array([500.0])})
    x, y = pm.draw([forced["x"], forced["y"]], random_seed=1, **quick)
    assert np.polyfit(x, y, 1)[0] == pytest.approx(500, rel=0.05)
