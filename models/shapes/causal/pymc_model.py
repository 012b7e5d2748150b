"""A specification as a PyMC model, in the user's units."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from phylocause.graphs.errors import InputError
from phylocause.models.distributions.branch_events import BranchEvents
from phylocause.models.distributions.parameters import add_parameters
from phylocause.models.labels import variable_name
from phylocause.models.shapes.causal.spec import FIXED_SHRINKAGE, ShapeSpec
from phylocause.models.shapes.shrinkage import pymc_density

# Unlike the sampler, this graph factors a matrix of species by species, which is what gives PyMC its gradients.
MOST_SPECIES = 2000


def build_pymc(spec: ShapeSpec) -> pm.Model:
    layout, n = spec.layout, len(spec.layout.tips)
    if n > MOST_SPECIES:
        raise InputError(f"With a shape, `pymc` is limited to {MOST_SPECIES:,} species. `fit` has no such limit.")
    place = np.arange(n)[:, None] - layout.branches.tip.astype(int)
    below = 1.0 * ((place >= 0) & (place < layout.size))
    # Differences from the first species are free of the intercept.
    paths = below[1:] - below[0]
    with pm.Model() as model:
        in_units = add_parameters(spec.parameters, spec.parameters)
        own = {parameter.key: in_units[parameter.key] / np.float64(parameter.unit) for parameter in spec.parameters}
        if spec.shared:
            events = BranchEvents("events", layout, own["event_rate"])
            pm.Deterministic("n_events", events.sum())
        for node in spec.nodes:
            value = {name: own[parameter.key] for name, parameter in node.scalars.items()}
            steps = node.steps(layout, value.get("pagel_lambda"), value.get("within_ratio", 0.0))
            steps = steps + own["jump_ratio"] * events if node.jumps else steps
            factor = pt.linalg.cholesky(pt.as_tensor(paths * steps) @ paths.T)
            white = pt.linalg.solve_triangular(factor, node.columns[1:] - node.columns[0], lower=True)
            scales = [own[scale.key] for scale in node.scales] if node.means else node.prior_sds / value["sigma"]
            shrinkage, widths = (
                value.get("shrinkage", np.float64(FIXED_SHRINKAGE)),
                (len(node.predictors), len(node.response.axes)),
            )
            rows, q = 2 * pt.log(pt.diagonal(factor)).sum(), node.response.dimension
            density = pymc_density(white.T @ white, rows, n - 1, q, shrinkage, value["sigma"], scales, widths)
            pm.Potential(variable_name(node.name), density)
    return model
