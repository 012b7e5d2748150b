"""Simulation-based calibration (Talts et al. 2018) of every cell of the timing table, and of each family.

Data come from the definitions, by dense matrices and small steps in time, and not from the package's simulators.
"""

import re
import sys
import warnings

import numpy as np
import pandas as pd
import pymc as pm
from sbc.ranks import SHORT, draws_of, main, rank
from sbc.trees import events_on, twin

import phylocause as pc

TIPS, STEPS = 30, 25
ALPHA, RATE = (0.7, 0.6), (0.0, 0.5)  # the mean and SD of their logs


def along_tree(tree, root, step):
    """Each tip's state, after `step(state, time)` has been applied in small steps along every branch."""
    states = [root]
    for node in range(1, tree.n_nodes):
        state, time = states[tree.parent[node]], tree.depth[node] - tree.depth[tree.parent[node]]
        for _ in range(STEPS):
            state = step(state, time / STEPS)
        states.append(state)
    return np.array(states)[tree.tip_nodes].T


def flipped(state, rates, time, rng):
    """A two-state trait after some time, given its rates of gain and of loss."""
    return state != (rng.random() < rates[int(state)] / rates.sum() * -np.expm1(-rates.sum() * time))


def brownian(branches, variances, rng):
    sigma = abs(rng.normal())
    return sigma, rng.normal() + branches.evolve(sigma**2 * variances, rng)


def at_the_tips(cause, outcome, tree, rng):
    """With events, and a gap in each trait."""
    branches, size = twin.Branches.of(tree), rng.integers(1, 6, TIPS)
    _, has_event, ratio = events_on(branches, rng)
    variances = branches.length + ratio * has_event
    options = {"process": "brownian", "priors": twin.priors(outcome)} | twin.OPTIONS.get(outcome, {})
    if cause == "continuous":
        x = brownian(branches, variances, rng)[1]
    else:
        rates, states = np.exp(rng.normal(*RATE, 2)), [rng.random() < 0.5]
        for node in range(1, tree.n_nodes):
            start = rng.random() < 0.5 if has_event[node - 1] else states[tree.parent[node]]
            states.append(flipped(start, rates, branches.length[node - 1], rng))
        x, options["priors"]["rate"] = np.array(states)[tree.tip_nodes] * 1, pm.LogNormal.dist(*RATE)
        options["priors"]["origin_ratio"] = pm.HalfNormal.dist(1e-6)
    if outcome == "heavy_tailed":
        variances = variances + branches.length * (4 / rng.chisquare(4, len(variances)) - 1)
        options["process"] = {"x": "brownian", "y": outcome}
    if outcome in twin.OPTIONS:
        drawn, liabilities = twin.draw_liabilities(outcome, x, variances, branches, 1, rng)
        if outcome in ("count", "binomial"):
            y = twin.counts(outcome, liabilities.clip(max=25), size).rvs(random_state=rng).ravel()
        else:
            y = (twin.chances(outcome, drawn, liabilities)[:, 0].cumsum(axis=0)[:-1] < rng.random(TIPS)).sum(axis=0)
        truth = {name: values[0] for name, values in drawn.items()}
    else:
        (sigma, own), effect = brownian(branches, variances, rng), rng.normal()
        y, truth = effect * x + own, {"effect": effect, "sigma": sigma}
    columns = {"x": np.where(np.arange(TIPS) == 3, np.nan, x), "y": np.where(np.arange(TIPS) == 9, np.nan, y)}
    has_levels = outcome not in ("ordinal", "categorical") or len(set(np.delete(y, 9))) == 3
    return has_levels and ("x -> y", columns | {"size": size}, options, truth)


def through_history(cause, company, tree, rng):
    """An optimum that tracks its cause, whose outcome is the graph's only one or has `company`."""
    alpha, rates, optima = np.exp(rng.normal(*ALPHA)), np.exp(rng.normal(*RATE, 2)), rng.normal(size=2)
    is_alone, rate = cause == "discrete" and not company, abs(rng.normal())
    sigma = np.exp(rng.normal(-1, 0.5) / 2) if is_alone else abs(rng.normal())
    intercept, effect = (optima[0], optima[1] - optima[0]) if is_alone else optima

    def step(state, time):
        x, y = state
        new = flipped(x, rates, time, rng) if cause == "discrete" else x + rate * np.sqrt(time) * rng.normal()
        optimum, kept = intercept + effect * (1.0 * x + new) / 2, np.exp(-alpha * time)
        return new, optimum + kept * (y - optimum) + sigma * np.sqrt((1 - kept**2) / (2 * alpha)) * rng.normal()

    root = rng.random() < 0.5 if cause == "discrete" else rng.normal()
    x, y = along_tree(tree, (root, intercept + effect * root), step)
    priors = {"alpha": pm.LogNormal.dist(*ALPHA)} | ({"rate": pm.LogNormal.dist(*RATE)} if cause == "discrete" else {})
    if is_alone:
        priors |= {"optimum": pm.Normal.dist(0, 1), "sigma2": pm.LogNormal.dist(-1, 0.5)}
        truth = {"optimum": optima[0], "alpha": alpha, "sigma2": sigma**2}
    else:
        priors, truth = priors | twin.priors(), {"effect": effect, "alpha": alpha, "sigma": sigma}
    options = {"timing": {"x -> y": "history"}, "events": False, "priors": priors}
    return "x -> y" + " -> z" * company, {"x": x, "y": y, "z": rng.normal(size=TIPS)}, options, truth


def dependent_rates(tree, rng):
    of_x, of_y = np.exp(rng.normal(*RATE, 2)), np.exp(rng.normal(*RATE, (2, 2)))
    x, y = along_tree(
        tree,
        tuple(rng.random(2) < 0.5),
        lambda state, time: (flipped(state[0], of_x, time, rng), flipped(state[1], of_y[int(state[0])], time, rng)),
    )
    options = {"timing": "history", "events": False, "priors": {"rate": pm.LogNormal.dist(*RATE)}}
    truth = {f"rate[y: 0 -> 1 | x={state}]": of_y[state, 0] for state in (0, 1)} | {"rate[x: 0 -> 1]": of_x[0]}
    return "x -> y", {"x": x * 1, "y": y * 1}, options, truth


def latent_cause(tree, rng):
    branches, (effect, into_x, into_y) = twin.Branches.of(tree), rng.normal(size=3)
    hidden = rng.normal() + np.exp(rng.normal(0, 0.1)) * branches.evolve(branches.length, rng)
    x, (sigma, own) = (
        into_x * hidden + brownian(branches, branches.length, rng)[1],
        brownian(branches, branches.length, rng),
    )
    priors = twin.priors() | {"sigma[u]": pm.LogNormal.dist(0, 0.1)}
    options = {"latent": "u", "events": False, "process": "brownian", "priors": priors}
    columns = {"x": x, "y": effect * x + into_y * hidden + own}
    return "u -> x -> y; u -> y", columns, options, {"effect[x -> y]": effect, "sigma": sigma}


CELLS = {
    "Continuous to continuous, present": (at_the_tips, "continuous", "continuous"),
    "Continuous to continuous, history": (through_history, "continuous", False),
    "Discrete to continuous, present": (at_the_tips, "discrete", "continuous"),
    "Discrete to continuous, history": (through_history, "discrete", False),
    "The same within a larger graph": (through_history, "discrete", True),
    "Discrete to discrete, present": (at_the_tips, "discrete", "binary"),
    "Discrete to discrete, history": (dependent_rates,),
    **{f"Continuous to {family}": (at_the_tips, "continuous", family) for family in twin.OPTIONS},
    "Heavy tails": (at_the_tips, "continuous", "heavy_tailed"),
    "A latent confounder": (latent_cause,),
}


def ranks(task):
    """Where each true value falls among its draws. Data in which a trait never changed are drawn again."""
    (make, *arguments), rng = CELLS[task[0]], np.random.default_rng([task[1], len(task[0])])
    warnings.simplefilter("ignore")
    while True:
        tree = pc.simulate.yule(TIPS, seed=rng)
        if not (case := make(*arguments, tree, rng)):
            continue
        graph, columns, options, truth = case
        study = pc.Study(tree, pd.DataFrame(columns, tree.tips))
        try:
            known = repr(pc.Model(graph, study, **options | {"priors": None}))
            priors = {key: prior for key, prior in options["priors"].items() if key in known}
            model = pc.Model(graph, study, **options | {"priors": priors})
        except pc.InputError as error:
            if not any(words in str(error) for words in ("is constant", "ever changed")):
                raise
            continue
        draws = draws_of(model.fit(seed=rng, max_thinning=4, **SHORT))
        return {name: rank(value, draws[key_of(name, draws)], rng) for name, value in truth.items()}


def key_of(name, keys):
    """A whole key, or the first of that name that belongs to the outcome or to its first regime."""
    own = (key for key in keys if key.startswith(f"{name}["))
    return name if name in keys else next(key for key in own if re.search(r"(\[|-> )(y|x\[(0|False))", key))


if __name__ == "__main__":
    sys.exit(main(__doc__, CELLS, ranks))
