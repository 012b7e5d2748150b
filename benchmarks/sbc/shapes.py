"""Allometry, and a shape in a graph. Landmarks vary so little that aligning them changes nothing but their frame."""

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats
from scipy.linalg import null_space

import phylocause as pc
from sbc.causal import with_jumps
from sbc.ranks import SHORT, ranks_among, ranks_of_choice
from sbc.trees import HEIGHT, TIPS, events_on, ranks_of_likeliest, twin, uneven_tree

SIGMA, SHRINKAGE = (np.log(1e-4), 0.5), (2.0, 0.7)
MODELS, GROUPS, SPECIMENS = ("isometry", "common", "separate"), np.array(["a", "b", "c"]), 24


def covariance_root(points, rng):
    """Its two parameters, and R for an inverse Wishart R'R."""
    q, sigma, shrinkage = 2 * points - 4, rng.lognormal(*SIGMA), rng.lognormal(*SHRINKAGE)
    covariance = stats.invwishart(shrinkage + q - 1, shrinkage * sigma**2 * np.eye(q)).rvs(random_state=rng)
    return sigma, shrinkage, np.linalg.cholesky(covariance).T


def aligned(scores, names, **columns):
    """Polygons in 2D, with these coordinates in the tangent plane of a regular one."""
    points = scores.shape[1] // 2 + 2
    form = np.exp(2j * np.pi * np.arange(points) / points) / np.sqrt(points)
    similar = np.array([form, 1j * form, 1 + 0 * form, 1j + 0 * form]).view(float)
    flat = pd.DataFrame(form.view(float) + scores @ null_space(similar).T, pd.Index(names, name="specimen"))
    flat.columns = [f"{axis}{point + 1}" for point in range(points) for axis in "xy"]
    return pc.procrustes(pc.read_landmarks(flat.assign(**columns)))


def allometry(rng, points, models):
    """The weights are ranked if there are several `models` to draw from, and otherwise the fullest one's parameters."""
    (sigma, shrinkage, root), model = covariance_root(points, rng), MODELS.index(rng.choice(models))
    group = np.arange(SPECIMENS) % len(GROUPS)
    age = pd.Series(rng.normal(rng.normal(size=len(GROUPS))[group], 2))
    spread, within = np.sqrt(age.groupby(group).var().mean()), age - age.groupby(group).transform("mean")
    scales = np.abs(rng.normal(0, [3, 2, 0.5]))
    means, common, own = scales[:, None, None] * rng.normal(size=(3, len(GROUPS), len(root))) @ root
    common, own = common[0] / spread * (model > 0), own / spread * (model > 1)
    scores = means[group] + np.outer(age, common) + within.to_numpy()[:, None] * own[group]
    scores += rng.normal(size=scores.shape) @ root
    shapes = aligned(scores, [f"s{number}" for number in range(SPECIMENS)], kind=GROUPS[group], age=age.to_numpy())
    priors = {"sigma": pm.LogNormal.dist(*SIGMA), "shrinkage": pm.LogNormal.dist(*SHRINKAGE)}
    fit = pc.shapes.allometry(shapes, "kind", "age", priors=priors, seed=rng, max_thinning=4, **SHORT)
    if len(models) > 1:
        return ranks_of_choice("model", model, fit.weights[list(MODELS)], rng)
    (a, b, _), posterior = common + own, fit.idata.posterior.to_dataset().sel(group="a", pair="a and b")
    truth = {"angle": np.degrees(np.arccos(a @ b / np.sqrt((a @ a) * (b @ b)))), "slope_length": np.sqrt(a @ a)}
    truth |= dict(zip(("group_scale", "slope_scale", "slope_spread"), scales, strict=True))
    return ranks_among(truth | {"sigma": sigma, "shrinkage": shrinkage}, posterior, rng)


def node(rng):
    """Both intercepts are flat, so their true values change none of these ranks."""
    tree, (sigma, shrinkage, root) = uneven_tree(rng), covariance_root(5, rng)
    rate, has_event, ratio = events_on(twin.Branches.of(tree), rng)
    (of_x, x_shape), (of_shape, shape) = (with_jumps("lambda", tree, has_event, ratio, rng) for _ in range(2))
    x_sigma, scale = np.abs(rng.normal(0, [1, 0.5]))
    x = x_sigma * np.linalg.cholesky(of_x) @ rng.normal(size=TIPS)
    effect = scale * np.sqrt(HEIGHT) * rng.normal(size=len(root)) @ root
    scores = np.outer(x, effect) + np.linalg.cholesky(of_shape) @ rng.normal(size=(TIPS, len(root))) @ root
    priors = {"sigma[shape]": pm.LogNormal.dist(*SIGMA), "shrinkage": pm.LogNormal.dist(*SHRINKAGE)}
    priors |= {"sigma[cause]": pm.HalfNormal.dist(1), "effect_scale": pm.HalfNormal.dist(0.5)}
    study = pc.shapes.study(tree, aligned(scores, tree.tips, cause=x))
    fit = pc.Model("cause -> shape", study, priors=priors).fit(seed=rng, max_thinning=4, **SHORT)
    truth = {"effect[cause -> shape]": np.linalg.norm(effect), "effect_scale[cause -> shape]": scale}
    truth |= {"sigma[shape]": sigma, "shrinkage[shape]": shrinkage, "pagel_lambda[shape]": shape["pagel_lambda"]}
    truth |= {"sigma[cause]": x_sigma, "pagel_lambda[cause]": x_shape["pagel_lambda"]}
    truth |= {"event_rate": rate, "jump_ratio": ratio, "n_events": has_event.sum()}
    likeliest = ranks_of_likeliest(fit.events(), tree, 1 + np.flatnonzero(has_event), rng)
    return ranks_among(truth, fit.outcome.main.draws, rng) | likeliest
