"""The classifier's posterior as a PyMC model. It holds the labelled species, since the others inform nothing."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from phylocause.graphs.tree import Tree
from phylocause.models.classify.expert import training_rows
from phylocause.models.classify.sample import Sample
from phylocause.models.classify.sampler.features import SLOPE_PRECISION, Features
from phylocause.models.classify.sampler.kin import Unrelated
from phylocause.models.classify.sampler.labels import base_rates, label_scalars
from phylocause.models.classify.spec import DIMENSIONS, ClassifierSpec
from phylocause.models.distributions.phylo_markov import PhyloMarkov
from phylocause.models.distributions.phylo_normal import PhyloNormal

_STEP = 1e-5


def build_pymc(spec: ClassifierSpec) -> pm.Model:
    sample, options = spec.sample.take(training_rows(spec.sample)), spec.options
    features, k = Features(sample, options, Unrelated()), len(sample.classes)
    tree = sample.trees[0].prune(sample.names) if sample.trees else None
    scalars = features.scalars + (label_scalars(options, len(sample.names), tree.total_length) if tree else [])
    with pm.Model(coords=spec.coordinates) as model:
        named = {scalar.name: model.register_rv(scalar.dist(), scalar.name) for scalar in scalars}
        if tree:
            _inherited_labels(sample, tree, base_rates(options, k), named["rate"], named["epsilon"])
        else:
            fixed = options.class_prior
            shares = pm.Dirichlet("frequency", np.ones(k), dims="class") if fixed is None else fixed
            pm.Categorical("labels", shares, observed=sample.label)

        values, drawn = _true_values(features), []
        for number, group in enumerate(features.groups):
            coefficients, factor = _regression(features, named, number)
            white = ((values - features.design @ coefficients)[np.flatnonzero(group)] @ factor).T
            residuals = pm.Normal.dist()
            if tree:
                sigma, own = pt.sqrt(named["pagel_lambda"] / tree.height), pt.sqrt(1 - named["pagel_lambda"])
                residuals = PhyloNormal.dist(tree, sigma=sigma, se=own, tips=list(sample.names[group]))
            by_feature = sum(pm.logp(residuals, white[j]).sum() for j in range(features.n_features))
            pm.Potential(f"features_{number}", by_feature + group.sum() * pt.log(pt.diag(factor)).sum())
            drawn.append((coefficients, pt.linalg.inv(factor @ factor.T)))
        _name_results(features, *(pt.stack(own) for own in zip(*drawn, strict=True)))
    return model


def _inherited_labels(sample: Sample, tree: Tree, base: np.ndarray, rate: Any, epsilon: Any) -> None:
    # Rounding stops the gradient and, unlike PyTensor's own marker, survives the rewrites before sampling.
    k, held = len(base), pt.exp(pt.round(pt.log(epsilon) * 1e12) / 1e12)
    rates, unsure = rate * np.tile(k * base, (k, 1)), np.ones((len(sample.names), k), bool)
    chain: dict[str, Any] = {
        "states": sample.classes,
        "root": dict(zip(sample.classes, base, strict=True)),
        "tips": list(sample.names),
    }

    def narrowed(share: Any) -> Any:
        return share * base[sample.label, None] + (1 - share) * np.eye(k)[sample.label]

    PhyloMarkov("labels", tree, rates, narrowed=narrowed(held), observed=unsure, **chain)
    # PhyloMarkov has no gradient in `narrowed`. This term is zero, and supplies epsilon's by a central difference.
    above, below = (
        pm.logp(PhyloMarkov.dist(tree, rates, narrowed=narrowed(held * (1 + step)), **chain), np.full(len(unsure), -1))
        for step in (_STEP, -_STEP)
    )
    pm.Potential("epsilon_slope", (epsilon - held) * (above - below).sum() / (2 * _STEP * held))


def _true_values(features: Features) -> Any:
    values = pt.as_tensor(features.start_values)
    if features.is_latent.any():
        cells = np.nonzero(features.is_latent)
        values = values[cells].set(pm.Flat("true_values", shape=len(cells[0]), initval=features.start_values[cells]))
        errors = values - features.start_values
        pm.Potential("measurements", -(errors[:, :, None] * features.error_precision * errors[:, None]).sum() / 2)
    return values


def _regression(features: Features, named: dict[str, Any], number: int) -> tuple[Any, Any]:
    """The standardised coefficients, and the Cholesky factor of the precision, which is Wishart by Bartlett's rule."""
    p, shrinkage = features.n_features, named["shrinkage"]
    ridge, n_effects = shrinkage * named["typical_variance"], 0 if features.by_class else features.n_classes
    factor = pt.diag(pt.sqrt(pm.Gamma(f"factor_diagonal_{number}", (shrinkage + np.arange(p)[::-1]) / 2, ridge / 2)))
    if p > 1:
        below = np.tril_indices(p, -1)
        factor = factor[below].set(pm.Normal(f"factor_below_{number}", 0, ridge**-0.5, shape=len(below[0])))
    rows = [pm.Flat(f"intercept_{number}", shape=(1, p))]
    if n_others := features.design.shape[1] - 1:
        variance = pt.where(np.arange(n_others) < n_effects, named["separation"], 1 / SLOPE_PRECISION)
        white = pm.Normal(f"white_effects_{number}", 0, pt.sqrt(variance)[:, None], shape=(n_others, p))
        rows.append(white @ pt.linalg.inv(factor))
    return pt.concatenate(rows), factor


def _name_results(features: Features, coefficients: Any, covariance: Any) -> None:
    for name, value in features.in_units(coefficients[None], covariance[None]).items():
        pm.Deterministic(name, value[0], dims=DIMENSIONS[name])
