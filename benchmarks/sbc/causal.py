"""The causal model `x -> y` with events, under each process, from the dense covariances of docs/model.md."""

import numpy as np
import pandas as pd
import pymc as pm

import phylocause as pc
from sbc.ranks import SHORT, draws_of, ranks_among
from sbc.trees import HEIGHT, TIPS, events_on, ranks_of_likeliest, study_of, twin, uneven_tree


def covariance(process, shared, rng):
    """K, and its parameter from the default prior."""
    depth = np.diag(shared)
    if process == "iid":
        return np.eye(len(depth)), {}
    if process == "lambda":
        share = rng.random()
        return share * shared + (1 - share) * np.diag(depth), {"pagel_lambda": share}
    if process == "early_burst":
        decay = abs(rng.normal(0, 3)) / HEIGHT
        return -np.expm1(-decay * shared) / decay, {"decay": decay}
    alpha = np.log(2) / (0.5 * HEIGHT) * rng.lognormal(0, 1.5)
    stationary = np.exp(-alpha * (depth + depth[:, None] - 2 * shared)) / (2 * alpha)
    return stationary * (-np.expm1(-2 * alpha * shared) if process == "ou" else 1), {"alpha": alpha}


def with_jumps(process, tree, has_event, ratio, rng):
    """A trait's K with its events in it, and the parameter of its process."""
    branches = twin.Branches.of(tree)
    own, shape = covariance(process, branches.below.T * branches.length @ branches.below, rng)
    reach = branches.below[has_event]
    if "alpha" in shape:  # it is the optimum that jumps
        since = tree.depth[tree.tip_nodes] - tree.depth[tree.parent[1:]][has_event, None]
        reach = reach * -np.expm1(-shape["alpha"] * since * reach)
    return own + ratio * (1 if process == "iid" else HEIGHT) * reach.T @ reach, shape


def species(process, rng):
    """The tree, the nodes with an event, the parameters, and each species' true values."""
    tree = uneven_tree(rng)
    rate, has_event, ratio = events_on(twin.Branches.of(tree), rng)
    truth = {"effect[x -> y]": rng.normal(), "event_rate": rate, "jump_ratio": ratio, "n_events": has_event.sum()}
    columns = {}
    for name in "xy":
        own, shape = with_jumps(process, tree, has_event, ratio, rng)
        intercept, sigma = rng.normal(), abs(rng.normal())
        columns[name] = intercept + sigma * np.linalg.cholesky(own) @ rng.normal(size=TIPS)
        truth |= {f"{key}[{name}]": value for key, value in ({"intercept": intercept, "sigma": sigma} | shape).items()}
    columns["y"] += truth["effect[x -> y]"] * columns["x"]
    return tree, 1 + np.flatnonzero(has_event), truth, columns


def ranks_of(model, tree, nodes, truth, rng):
    fit = model.fit(seed=rng, max_thinning=8, **SHORT)
    likeliest = ranks_of_likeliest(fit.events(), tree, nodes, rng)
    return ranks_among(truth, draws_of(fit), rng) | likeliest


def regression(process, rng, has_errors=False):
    tree, nodes, truth, columns = species(process, rng)
    errors = {name: f"{name}_se" for name in "xy" if has_errors}
    for name, column in errors.items():
        columns[column] = rng.uniform(0.1, 0.6, TIPS)
        columns[name] += rng.normal(0, columns[column])
    model = pc.Model("x -> y", study_of(tree, **columns), process=process, se=errors or None, priors=twin.priors())
    return ranks_of(model, tree, nodes, truth, rng)


def individuals(rng, is_paired, missing=0.0):
    """One to four for each species and trait. Paired ones have both traits, and a slope of their own within species."""
    tree, nodes, truth, columns = species("lambda", rng)
    rows, strays = [], {}
    for name in "xy":
        truth[f"within_sd[{name}]"] = abs(rng.normal())
        if name == "x" or not is_paired:
            tips = np.repeat(np.arange(TIPS), rng.integers(1, 5, TIPS))
        strays[name] = rng.normal(0, truth[f"within_sd[{name}]"], len(tips))
        if name == "y" and is_paired:
            strays["y"] += rng.normal() * strays["x"]
        rows.append(pd.DataFrame({name: columns[name][tips] + strays[name]}, np.array(tree.tips)[tips]))
    if missing:
        rows[0] = rows[0].mask(rng.random(rows[0].shape) < missing)
    study = pc.Study(tree, pd.concat(rows, axis=int(is_paired)))
    model = pc.Model("x -> y", study, priors=twin.priors() | {"within_sd": pm.HalfNormal.dist(1.0)})
    return ranks_of(model, tree, nodes, truth, rng)
