"""Singular events as a PyMC variable, and the step method that `pm.sample` picks for it."""

import itertools
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import BernoulliRV

from phylocause.graphs.layout import Layout, lay_out
from phylocause.graphs.tree import Tree
from phylocause.inference.gaussian.events import redraw_events
from phylocause.inference.gaussian.passes import new_traits
from phylocause.inference.markov.likelihood import SMOOTH, TREE, run, runnable
from phylocause.inference.markov.passes import Characters, new_characters
from phylocause.models.distributions.core_op import unpack
from phylocause.models.distributions.gaussian_ops import LogDensity, load
from phylocause.models.distributions.markov_ops import MarkovDensity, prepare
from phylocause.models.distributions.phylo_markov import PhyloMarkovRV
from phylocause.models.distributions.phylo_normal import PhyloNormalRV


class BranchEventsRV(BernoulliRV):
    """A type of its own, so that the step method can claim it."""


class BranchEvents(pm.Bernoulli):
    """Marks each branch with probability `1 - exp(-rate * length / total length)`.

    `BranchEvents.clades(tree)` gives the tips below each branch, in the variable's order.
    """

    rv_op = BranchEventsRV()

    @classmethod
    def dist(cls, tree: Tree | Layout, rate: Any, **kwargs: Any) -> Any:
        layout = tree if isinstance(tree, Layout) else lay_out(tree)
        return super().dist(p=-pt.expm1(-pt.as_tensor(rate)[..., None] * layout.branches.share), **kwargs)

    @staticmethod
    def clades(tree: Tree) -> list[Any]:
        layout = lay_out(tree)
        return [layout.clade(node) for node in range(layout.n_nodes)]


class EventSweep(BlockedStep):
    """The Gibbs sweep of the two cores.

    It is exact when only `PhyloNormal` and `PhyloMarkov` variables read the events. In any other model PyMC's own
    binary sampler, which is slower, takes its place.
    """

    name = "event_sweep"

    def __new__(cls, vars: Any = None, *args: Any, **kwargs: Any) -> Any:
        model = pm.modelcontext(kwargs.get("model"))
        if _readers(model, get_value_vars_from_user_vars(vars, model)) is None:
            return pm.BinaryGibbsMetropolis(vars, *args, **kwargs)
        return super().__new__(cls, vars, *args, **kwargs)

    def __init__(self, vars: Any, *, model: Any = None, rng: Any = None, compile_kwargs: Any = None, **_: Any) -> None:
        model = pm.modelcontext(model)
        self.vars = get_value_vars_from_user_vars(vars, model)
        self.rng = get_random_generator(rng)
        readers = _readers(model, self.vars) or []
        [probability] = model.replace_rvs_by_values([model.values_to_rvs[self.vars[0]].owner.inputs[-1]])
        self._is_discrete = [isinstance(reader.op.core_op, MarkovDensity) for reader in readers]
        wanted = [-pt.log1p(-probability), *(value for reader in readers for value in reader.inputs)]
        self._inputs = model.compile_fn(
            wanted, inputs=model.value_vars, on_unused_input="ignore", **(compile_kwargs or {})
        )

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
        hazard, *flat = (np.array(value).ravel() for value in self._inputs(point))
        variables, name = [tuple(flat[7 * i : 7 * i + 7]) for i in range(len(self._is_discrete))], self.vars[0].name
        normal = [inputs for inputs, is_discrete in zip(variables, self._is_discrete, strict=True) if not is_discrete]
        branches = unpack(*(normal or variables)[0][:2])._replace(share=hazard)
        traits = new_traits(branches, len(normal))
        traits.events[:] = point[name]
        for k, (_, _, tips, value, noise, _, settings) in enumerate(normal):
            load(branches, traits, k, tips, value, noise, settings)
        discrete = list(itertools.compress(variables, self._is_discrete))
        redraw_events(branches, traits, _characters(discrete, traits.events), 1.0, self.rng)
        return point | {name: traits.events.astype(point[name].dtype)}, [{}]

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Competence:
        return Competence.IDEAL if isinstance(var.owner.op, BranchEventsRV) else Competence.INCOMPATIBLE


def _characters(variables: list[Any], events: np.ndarray) -> Characters:
    """Discrete variables side by side, after their upward passes."""
    prunings = [runnable(prepare(inputs)) for inputs in variables]
    joined = new_characters(events, len(prunings), max((len(pruning.work) for pruning in prunings), default=1))
    for c, pruning in enumerate(prunings):
        run(pruning, SMOOTH)
        for name in ("size", "redraws", "root", "chance", "inside", "top", "gauge"):
            own = getattr(pruning.characters, name)[TREE]
            getattr(joined, name)[(c, *map(slice, own.shape))] = own
    return joined


def _readers(model: pm.Model, values: list[Any]) -> list[Any] | None:
    """Each tree likelihood that reads the events, or None if anything else depends on them."""
    if len(values) != 1 or values[0].ndim != 1:
        return None
    [events], readers = values, []
    factors = model.basic_RVs + model.potentials
    for factor, term in zip(factors, model.logp(factors, sum=False), strict=True):
        if factor is model.values_to_rvs[events] or events not in ancestors([term]):
            continue
        source = factor.owner.inputs[0] if isinstance(factor.owner.op, PartialObservedRV) else factor
        densities = [
            variable
            for variable in ancestors([term])
            if variable.owner and isinstance(getattr(variable.owner.op, "core_op", None), LogDensity | MarkovDensity)
        ]
        if (
            not isinstance(source.owner.op, PhyloNormalRV | PhyloMarkovRV)
            or len(densities) != 1
            or densities[0].type.ndim
        ):
            return None
        inputs = densities[0].owner.inputs
        if inputs[5] is not events or events in ancestors([*inputs[:5], inputs[6]]):
            return None
        readers.append(densities[0].owner)
    return readers or None


# First, because PyMC's binary sampler also calls itself ideal and a tie goes to the earlier one.
STEP_METHODS.insert(0, EventSweep)
