"""Mixture OU and Hansen's model, by exact steps between the changes of regime."""

import numpy as np
import pymc as pm

import phylocause as pc
from sbc.ranks import SHORT, draws_of, ranks_among
from sbc.trees import HEIGHT, TIPS, default_rates, ranks_of_likeliest, study_of, uneven_tree

OPTIMUM, SIGMA2, ROOT_STATE = (1.0, 3.0), (-1.0, 1.0), (-2.0, 2.0)
PRIORS = {"optimum": pm.Normal.dist(*OPTIMUM), "sigma2": pm.LogNormal.dist(*SIGMA2)}
EFFECT = {"effect": pm.Normal.dist(0.0, 1.0)}
NO_PULL = 1e-12  # an alpha that gives Brownian motion


def default_alpha(rng):
    return np.log(2) / (HEIGHT / 4) * rng.lognormal(0, 1.5)


def history(tree, rates, rng):
    """Of two regimes: the root's, by node each (share of the branch, new regime), and the tips'."""
    states, changes = [int(rng.integers(2))], {}
    for node in range(1, tree.n_nodes):
        state, share = states[tree.parent[node]], 0.0
        while (share := share + rng.exponential(1 / rates[state]) / tree.length[node]) < 1:
            state = 1 - state
            changes.setdefault(node, []).append((share, state))
        states.append(state)
    return states[0], changes, np.array(states)[tree.tip_nodes]


def known_history(tree, rng):
    """About five changes, with both regimes at the tips."""
    while True:
        root, changes, tips = history(tree, np.full(2, 5 / tree.total_length), rng)
        if np.ptp(tips):
            named = {node: [(share, "ab"[new]) for share, new in own] for node, own in changes.items()}
            return root, changes, pc.RegimeMap.from_changes(tree, "ab"[root], named)


def pulled(tree, root, changes, alpha, optima, rates, rng, start=None):
    """A trait at the tips, given each regime's optimum and sigma2. By default it starts at its optimum."""
    states = [(optima[root] if start is None else start, root)]
    for node in range(1, tree.n_nodes):
        (value, regime), done = states[tree.parent[node]], 0.0
        for share, new in [*changes.get(node, []), (1.0, None)]:
            time = (share - done) * tree.length[node]
            value = optima[regime] + (value - optima[regime]) * np.exp(-alpha * time)
            value += rng.normal(0, np.sqrt(rates[regime] * -np.expm1(-2 * alpha * time) / (2 * alpha)))
            regime, done = regime if new is None else new, share
        states.append((value, regime))
    return np.array(states)[tree.tip_nodes, 0]


def covariate(tree, rng):
    """A Brownian trait that is far from standardised, its slope, and what it adds to the outcome."""
    x, effect = 5 + pulled(tree, 0, {}, NO_PULL, [0], [1], rng), rng.normal()
    return x, effect, effect * (x - x.mean())


def mixture(rng, is_known, has_covariate=False):
    """The hypothesis is a map, or a column whose history nobody saw."""
    tree, alpha, sigma2, weight = uneven_tree(rng), default_alpha(rng), rng.lognormal(*SIGMA2), rng.random()
    count, optima = rng.geometric(1 / (1 + np.sqrt(TIPS) / 4)) - 1, rng.normal(*OPTIMUM, 2)
    truth = {"weight[h]": weight, "alpha": alpha, "sigma2": sigma2, "n_events": count}
    truth |= {"optimum[h[a]]": optima[0], "optimum[h[b]]": optima[1]}
    if is_known:
        (root, changes, hypothesis), columns = known_history(tree, rng), {}
    else:
        root, changes, tips = history(tree, rates := default_rates(tree, 2, rng), rng)
        if not np.ptp(tips):
            return None
        hypothesis, columns = "h", {"h": np.array(["a", "b"])[tips]}
        truth |= {"rate[h: a -> b]": rates[0], "rate[h: b -> a]": rates[1]}
    nodes = 1 + rng.choice(tree.n_nodes - 1, count, replace=False)
    shifts = {node: [(rng.random(), regime)] for regime, node in enumerate(nodes, 1)}
    free = (1 - weight) * rng.normal(*OPTIMUM, count + 1)
    y = pulled(tree, 0, shifts, alpha, free, np.zeros(count + 1), rng)
    y += pulled(tree, root, changes, alpha, weight * optima, [sigma2] * 2, rng)
    options = {"priors": PRIORS}
    if has_covariate:
        columns["x"], truth["effect[x -> y]"], added = covariate(tree, rng)
        y, options = y + added, {"priors": PRIORS | EFFECT, "covariates": "x"}
    study = study_of(tree, y=y, **columns)
    fit = pc.mixture_ou(study, "y", {"h": hypothesis}, seed=rng, max_thinning=8, **options, **SHORT)
    return ranks_among(truth, draws_of(fit), rng) | ranks_of_likeliest(fit.events(), tree, nodes, rng)


def rates_by_regime(rng):
    tree, alpha = uneven_tree(rng), default_alpha(rng)
    (root, changes, painted), optima, rates = (
        known_history(tree, rng),
        rng.normal(*OPTIMUM, 2),
        rng.lognormal(*SIGMA2, 2),
    )
    study = study_of(tree, y=pulled(tree, root, changes, alpha, optima, rates, rng))
    fit = pc.hansen(study, "y", painted, rates="by_regime", priors=PRIORS, seed=rng, max_thinning=8, **SHORT)
    truth = {"sigma2[a]": rates[0], "sigma2[b]": rates[1], "alpha": alpha}
    return ranks_among(truth | {"optimum[regime[a]]": optima[0], "optimum[regime[b]]": optima[1]}, draws_of(fit), rng)


def other_root(rng, root, process="ou"):
    """With a rate for each regime, and a covariate."""
    tree, optima, rates = uneven_tree(rng), rng.normal(*OPTIMUM, 2), rng.lognormal(*SIGMA2, 2)
    (first, changes, painted), (x, effect, added) = known_history(tree, rng), covariate(tree, rng)
    truth = {"effect[x -> y]": effect, "sigma2[a]": rates[0], "sigma2[b]": rates[1]}
    priors, alpha = EFFECT | {"sigma2": PRIORS["sigma2"]}, NO_PULL
    if process == "ou":
        priors, alpha = priors | PRIORS, default_alpha(rng)
        truth |= {"alpha": alpha, "optimum[regime[a]]": optima[0], "optimum[regime[b]]": optima[1]}
    if root == "stationary":
        start = rng.normal(optima[first], np.sqrt(rates[first] / (2 * alpha)))
    else:
        start = truth["root_state"] = rng.normal(*ROOT_STATE)
        priors["root_state"] = pm.Normal.dist(*ROOT_STATE)
    study = study_of(tree, x=x, y=added + pulled(tree, first, changes, alpha, optima, rates, rng, start))
    options = {"process": process, "root": root, "rates": "by_regime", "covariates": "x", "priors": priors}
    fit = pc.hansen(study, "y", painted, seed=rng, max_thinning=8, **options, **SHORT)
    return ranks_among(truth, draws_of(fit), rng)
