"""Models whose priors are on standardised data, and cannot be put in fixed units.

Parameters and data are drawn together, and kept only if the data come out standardised. Choosing by the data alone
changes no posterior.
"""

from functools import partial

import numpy as np

import phylocause as pc
from sbc.ranks import SHORT, ranks_among, ranks_of_choice
from sbc.trees import TIPS, branch_by_length, default_rates, rows_of, study_of, twin, uneven_tree

TRIES, TOLERANCE, MISSING = 5000, 0.02, 0.2
CLASSES, FEATURES, UNLABELLED = np.array(["a", "b", "c"]), ["x1", "x2"], 3


def first_standard(sds):
    """The first try whose every SD is 1, within the tolerance."""
    return next(iter(np.flatnonzero((np.abs(sds - 1) < TOLERANCE).reshape(TRIES, -1).all(axis=1))), None)


def singular_or_regression(rng):
    """The intercept is left at zero. Its prior, of SD 10, makes a mean of zero as likely under one try as another."""
    tree = uneven_tree(rng)
    below = twin.Branches.of(tree).below
    x = rng.normal(0, 3) * below[branch_by_length(tree, rng) - 1] + rng.normal(size=TIPS)
    is_regression, node = rng.integers(2, size=TRIES), branch_by_length(tree, rng, TRIES)
    regressor, sigma = np.where(is_regression[:, None], x, below[node - 1]), np.abs(rng.normal(0, 2, TRIES))
    slope = rng.normal(size=TRIES) / regressor.std(axis=1, ddof=1)
    y = slope[:, None] * regressor + sigma[:, None] * rng.normal(size=(TRIES, TIPS))
    if (kept := first_standard(y.std(axis=1, ddof=1))) is None:
        return None
    found = pc.singular_vs_regression(study_of(tree, x=x, y=y[kept]), "x", "y", seed=rng, **SHORT)
    ranks = ranks_of_choice("model", is_regression[kept], [1 - found.probability, found.probability], rng)
    draws = found.idata.posterior
    if is_regression[kept]:
        return ranks | ranks_among({"slope": slope[kept], "sigma_regression": sigma[kept]}, draws, rng)
    # The jump's sign at the root depends on which side is named.
    truth, events = {"jump": abs(slope[kept]), "sigma_event": sigma[kept]}, found.events()
    branch = ranks_of_choice("branch", rows_of(events, tree, [node[kept]]).argmax(), events["probability"], rng)
    return ranks | ranks_among(truth, abs(draws.to_dataset()), rng) | branch


def labels(tree, rate, epsilon, rng):
    """[try, tip]."""
    k, states = len(CLASSES), [rng.integers(len(CLASSES), size=TRIES)]
    for node in range(1, tree.n_nodes):
        is_kept = rng.random(TRIES) < np.exp(-k * rate * tree.length[node])
        states.append(np.where(is_kept, states[tree.parent[node]], rng.integers(k, size=TRIES)))
    tips = np.array(states)[tree.tip_nodes]
    return np.where(rng.random(tips.shape) < epsilon, rng.integers(k, size=tips.shape), tips).T


def covariance_roots(shrinkage, typical, rng):
    """R, for each try's inverse Wishart R'R of two features: the inverse of Bartlett's factor."""
    first, second = (np.sqrt(rng.chisquare(shrinkage + extra).clip(1e-30)) for extra in (1, 0))
    roots = [[1 / first, 0 * first], [-rng.normal(size=TRIES) / first / second, 1 / second]]
    return np.moveaxis(np.sqrt(shrinkage * typical) * np.array(roots), 2, 0)


def residuals(branches, share, height, rng):
    """[feature, try, tip], before the covariance among features."""
    white = branches.evolve(np.tile(share * branches.length / height, (2, 1, 1)), rng)
    return white + np.sqrt(1 - share) * rng.normal(size=white.shape)


def shared_covariance(tries, label, _, evolve, rng):
    """By try: the features, the class means and each covariance's root. No rank depends on the flat intercept."""
    means = np.sqrt(tries["separation"])[:, None] * rng.normal(size=(2, TRIES, len(CLASSES)))
    white = evolve() + np.take_along_axis(means, label[None], axis=2)
    roots = covariance_roots(tries["shrinkage"], tries["typical_variance"], rng)
    return np.moveaxis(white, 0, 2) @ roots, np.moveaxis(means, 0, 2) @ roots, [roots]


def covariance_by_class(tries, label, is_labelled, evolve, rng):
    """The same. Under a flat intercept a class's sample mean says nothing of the rest, so that is what is drawn."""
    values, means, roots = 0, [], []
    for number in range(len(CLASSES)):
        roots.append(covariance_roots(tries["shrinkage"], tries["typical_variance"], rng))
        own, is_in = np.moveaxis(evolve(), 0, 2) @ roots[-1], (label == number)[..., None]
        known = is_in[:, is_labelled]
        sample_mean = (own[:, is_labelled] * known).sum(axis=1) / known.sum(axis=1).clip(1)
        means.append(rng.normal(0, 0.5, (TRIES, 2)) - sample_mean)
        values = values + is_in * (means[-1][:, None] + own)
    return values, np.stack(means, axis=1), roots


def classifier(rng, covariance="shared", is_rough=False):
    """Under the default priors. Rough features have gaps and known errors."""
    tree = uneven_tree(rng, TIPS + UNLABELLED)
    is_labelled, branches = rng.permutation(tree.n_tips) < TIPS, twin.Branches.of(tree)
    known = tree.prune(np.array(tree.tips)[is_labelled])
    tries = {
        "separation": rng.lognormal(0, 2, TRIES),
        "shrinkage": rng.lognormal(np.log(3), 1.5, TRIES),
        "typical_variance": rng.lognormal(-1, 2, TRIES),
        "pagel_lambda": rng.random(TRIES),
        "rate": default_rates(known, TRIES, rng),
        "epsilon": rng.random(TRIES),
    }
    label = labels(tree, tries["rate"], tries["epsilon"], rng)
    evolve = partial(residuals, branches, tries["pagel_lambda"][:, None], known.height, rng)
    simulate = shared_covariance if covariance == "shared" else covariance_by_class
    (values, means, roots), columns, se = simulate(tries, label, is_labelled, evolve, rng), {}, {}
    if is_rough:
        errors, se = rng.uniform(0.1, 0.6, values.shape[1:]), {name: f"{name}_se" for name in FEATURES}
        values = np.where(rng.random(errors.shape) < MISSING, np.nan, rng.normal(values, errors))
        columns = dict(zip(se.values(), errors.T, strict=True))
    is_measured = is_labelled & ~np.isnan(values[0]).all(axis=1)
    kept = first_standard(np.nanstd(values[:, is_labelled], axis=1))
    if kept is None or np.bincount(label[kept, is_measured], minlength=len(CLASSES)).min() < 2:
        return None
    columns |= dict(zip(FEATURES, values[kept].T, strict=True))
    study = study_of(tree, label=np.where(is_labelled, CLASSES[label[kept]], None), **columns)
    model = pc.classifier(study, "label", FEATURES, se=se, covariance=covariance, temper=False)
    fit = model.fit(seed=rng, max_thinning=4, **SHORT)
    ranks, classes, posterior = {}, fit.classes(), fit.idata.posterior
    for number, tip in enumerate(np.flatnonzero(~is_labelled), 1):
        ranks |= ranks_of_choice(f"class {number}", label[kept, tip], classes.loc[tree.tips[tip], CLASSES], rng)
    truth = {name: own[kept] for name, own in tries.items() if name != "separation" or covariance == "shared"}
    draws = {name: posterior[name].values for name in truth}
    matrix, matrices = roots[-1][kept].T @ roots[-1][kept], posterior["covariance"].values[:, :, -1]
    truth["covariance"], draws["covariance"] = matrix[0, 1], matrices[..., 0, 1]
    truth["class_mean"] = means[kept, 0, 0] - means[kept, 1, 0]
    draws["class_mean"] = posterior["class_mean"].values[..., 0, 0] - posterior["class_mean"].values[..., 1, 0]
    if is_rough or covariance != "shared":  # where a slip would show first
        truth["variance"], draws["variance"] = matrix[0, 0], matrices[..., 0, 0]
    return ranks | ranks_among(truth, draws, rng)
