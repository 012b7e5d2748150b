"""A regime specification as a PyMC model. Its likelihood and its step for shifts are the compiled sampler's own.

The likelihood has no gradient, so `pm.sample` slice-samples the continuous parameters.
"""

import functools
import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.graph.traversal import ancestors
from pytensor.link.numba.dispatch.basic import generate_fallback_impl, numba_funcify

from phylocause.graphs.errors import InputError, listing
from phylocause.inference.densities import IDENTITY, LOG
from phylocause.inference.gaussian.passes import draw_states
from phylocause.models.distributions.parameters import add_parameters
from phylocause.models.labels import variable_name
from phylocause.models.markov.structures import total_length
from phylocause.models.regimes.sampler.kernel import load_draw, with_routines
from phylocause.models.regimes.sampler.state import (
    Chain,
    Problem,
    new_chain,
    new_problem,
    painted_rows,
    repaint,
    scalar_blocks,
)
from phylocause.models.regimes.spec import RegimeSpec


class Likelihood(Op):
    """From (scalars, coefficients), the shifts and the histories to the log likelihood, with that of the histories.

    The shifts have a column for each node: its position, or 0 for none, and below that any drawn optimum.
    The histories are the rows of `painted_rows`, and then rows of -1.
    """

    def __init__(self, spec: RegimeSpec) -> None:
        self.spec = spec

    def __getstate__(self) -> dict[str, Any]:
        return {"spec": self.spec}

    @functools.cached_property
    def _arrays(self) -> tuple[Problem, Chain]:
        chain = new_chain(self.spec, np.random.default_rng(0))
        return with_routines(new_problem(self.spec), chain), chain

    def load(
        self, point: np.ndarray, shifts: np.ndarray, histories: np.ndarray, rng: Any = None, move: str = ""
    ) -> tuple[float, Chain]:
        (problem, chain), free = self._arrays, self.spec.free_optimum
        repaint(chain, histories)
        chain.u[:], chain.coefficients[2] = np.split(point, [len(chain.u)])
        chain.traits.events[:], chain.shifts.position[:] = shifts[0] > 0, shifts[0]
        chain.shifts.optimum[:] = (shifts[-1] - free.offset) / free.unit if free else 0.0
        value = load_draw(problem, chain, (move == "shifts", move == "histories"), rng or np.random.default_rng(0))
        return value + self.spec.trait.log_jacobian, chain

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [pt.as_tensor(value).astype("float64") for value in inputs], [pt.dscalar()])

    def perform(self, node: Apply, inputs: Any, outputs: list[list[Any]]) -> None:
        outputs[0][0] = np.array(np.fmax(self.load(*inputs)[0], -np.inf))  # NaN is impossible

    def simulate(
        self, point: np.ndarray, shifts: np.ndarray, histories: np.ndarray, _: Any, rng: Any = None, size: Any = None
    ) -> np.ndarray:
        """The means of the measured species, in the study's order."""
        trait, layout, rows, batch = self.spec.trait, self.spec.layout, [], point.shape[:-1]
        shifts, histories = (np.broadcast_to(own, (*batch, *own.shape[-2:])) for own in (shifts, histories))
        for index in np.ndindex(batch):
            traits = self.load(point[index], shifts[index], histories[index])[1].traits
            mean, noise = np.nan_to_num(trait.value) - traits.value[0], np.nan_to_num(traits.noise[0], posinf=0.0)
            traits.noise[:] = np.inf
            x = draw_states(layout.branches, traits, 0, rng.standard_normal((2, layout.n_nodes)))[
                0, layout.branches.tip_nodes
            ]
            rows.append(trait.in_units(mean + x + np.sqrt(noise) * rng.standard_normal(len(x)))[_measured(self.spec)])
        return np.reshape(rows, (*point.shape[:-1], -1))


@numba_funcify.register(Likelihood)
def _call_python(op: Likelihood, node: Apply, **_: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that it calls Python, which is meant
        return generate_fallback_impl(op, node=node)


def _measured(spec: RegimeSpec) -> np.ndarray:
    order = np.argsort(spec.layout.order)
    return order[spec.trait.observed[order]]


def build_pymc(spec: RegimeSpec) -> pm.Model:
    sampled = [p for p in spec.parameters if p is not spec.free_optimum or spec.draws_optima]
    with pm.Model() as model:
        in_units = add_parameters(sampled, sampled) | _add_weights(spec)
        scalars = [parameter for block in scalar_blocks(spec) for parameter in block]
        point = []
        for parameter in (*scalars, *spec.coefficients):
            value = (in_units[parameter.key] - np.float64(parameter.offset)) / np.float64(parameter.unit)
            point.append(
                value
                if parameter.link == IDENTITY
                else pt.log(value)
                if parameter.link == LOG
                else pm.math.logit(value)
            )
        shifts = _add_shifts(spec) if spec.has_events else np.zeros((1, spec.layout.n_nodes))
        histories = _add_histories(spec, model["rate"]) if spec.averaged else np.full((1, 4), -1.0)
        likelihood, tips = Likelihood(spec), _measured(spec)
        model.add_coord("species", [spec.layout.tips[tip] for tip in tips])
        pm.CustomDist(
            variable_name(spec.trait.name),
            pt.stack(point),
            shifts,
            histories,
            np.zeros(len(tips)),  # gives the variable its length
            # The data are in the specification, since individuals are more than their species' means.
            logp=lambda value, point, shifts, histories, _: likelihood(point, shifts, histories),
            random=likelihood.simulate,
            signature="(p),(a,m),(h,f),(n)->(n)",
            observed=spec.trait.in_units(spec.trait.value[tips]),
            dims="species",
        )
    return model


def _add_weights(spec: RegimeSpec) -> dict[str, Any]:
    """Add `weight`, and return the share of what is left that each component takes."""
    shown, prior = spec.shown_components, spec.weights
    pm.modelcontext(None).add_coord("component", shown)
    if len(shown) > 1 and not prior.single:
        weight = pm.Dirichlet("weight", np.array([prior.concentration[name] for name in shown]), dims="component")
    else:
        first = (
            pm.modelcontext(None).register_rv(prior.single.dist(), "first weight")
            if prior.single and spec.sticks
            else 1.0
        )
        weight = pt.stack([pt.as_tensor(first if name == spec.components[0] else 1 - first) for name in shown])
        weight = pm.Deterministic("weight", weight, dims="component")
    ordered = weight[[shown.index(name) for name in spec.components]]
    return {stick.key: ordered[i] / ordered[i:].sum() for i, stick in enumerate(spec.sticks)}


def _add_shifts(spec: RegimeSpec) -> Any:
    assert spec.n_events and spec.free_optimum
    counts, free, branches = spec.n_events, spec.free_optimum, np.flatnonzero(spec.layout.branches.share)
    shape = (1 + spec.draws_optima, spec.layout.n_nodes)

    def logp(value: Any, *_: Any) -> Any:
        optima = pt.where(value[0] > 0, pm.logp(free.prior.dist(), value[-1]), 0.0).sum() if spec.draws_optima else 0.0
        return pt.as_tensor(counts.log_weight)[(value[0] > 0).sum()] + optima

    def some(count: int, rng: np.random.Generator, optima: Any) -> np.ndarray:
        value = np.full(shape, optima)
        value[0] = 0.0
        value[0, rng.choice(branches, count, replace=False)] = 1 - rng.random(count)
        return value

    def random(_: np.ndarray, rng: Any = None, size: Any = None) -> np.ndarray:
        def optima() -> Any:
            return (
                pm.draw(free.prior.dist(), shape[1], random_seed=rng, mode="FAST_COMPILE") if spec.draws_optima else 0.0
            )

        return np.reshape(
            [some(counts.draw(rng), rng, optima()) for _ in np.ndindex(tuple(size or ()))], (*(size or ()), *shape)
        )

    start = some(int(np.isfinite(counts.log_pmf).argmax()), np.random.default_rng(0), free.prior.typical())
    shifts = pm.CustomDist(
        "shifts",
        start,
        logp=logp,
        random=random,
        support_point=lambda rv, size, start: start,
        signature="(a,m)->(a,m)",
        class_name="Shifts",
    )
    pm.Deterministic("n_events", (shifts[0] > 0).sum())
    return shifts


def _add_histories(spec: RegimeSpec, rates: Any) -> Any:
    """Their density is part of the trait's. Random draws keep to the columns' tips."""
    causes = {which: h.character for which, h in enumerate(spec.hypotheses) if h.character}
    room = sum(int(2 * own.generous_rate * total_length(spec.layout)) for own in causes.values())

    def some(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        parts = []
        for (which, own), run in zip(
            causes.items(), np.split(values, np.cumsum([len(c.rates) for c in causes.values()])), strict=False
        ):
            rows = own.space.draw_history(own.structure.matrix(run.clip(max=own.generous_rate / 2)), rng).rows
            parts.append(np.column_stack([np.full(len(rows), which), rows]))
        return _padded(np.vstack(parts)[:room], room)

    def random(rates: np.ndarray, _: np.ndarray, rng: Any = None, size: Any = None) -> np.ndarray:
        rows = np.broadcast_to(rates, (*(size or rates.shape[:-1]), rates.shape[-1]))
        return np.apply_along_axis(some, -1, rows * spec.layout.height, rng)

    start = _padded(painted_rows(new_chain(spec, np.random.default_rng(0))), room)
    return pm.CustomDist(
        "histories",
        rates,
        start,
        logp=lambda value, *_: 0.0 * value.sum(),
        random=random,
        support_point=lambda rv, size, rates, start: start,
        signature="(r),(h,f)->(h,f)",
        class_name="Histories",
    )


def _padded(rows: np.ndarray, room: int) -> np.ndarray:
    return np.pad(rows, ((0, room - len(rows)), (0, 0)), constant_values=-1.0)


def simulate_prior(model: pm.Model, draws: int, rng: np.random.Generator) -> Any:
    idata = pm.sample_prior_predictive(draws, model, random_seed=rng, compile_kwargs={"mode": "FAST_COMPILE"})
    return (
        idata.prior.to_dataset()
        .drop_vars(["shifts", "histories"], errors="ignore")
        .merge(idata.prior_predictive.to_dataset())
        .squeeze("chain", drop=True)
    )


class ShiftSweep(BlockedStep):
    """The Gibbs sweep over shifts, or over histories, which `pm.sample` picks for the variables of those names."""

    name = "shift_sweep"
    default_blocked = False

    def __init__(self, vars: Any, *, model: Any = None, rng: Any = None, compile_kwargs: Any = None, **_: Any) -> None:
        model = pm.modelcontext(model)
        self.vars, self.rng = get_value_vars_from_user_vars(vars, model), get_random_generator(rng)
        others = [
            factor for factor in model.basic_RVs + model.potentials if factor is not model.values_to_rvs[self.vars[0]]
        ]
        readers = {
            f: t for f, t in zip(others, model.logp(others, sum=False), strict=True) if self.vars[0] in ancestors([t])
        }
        nodes = [v.owner for v in ancestors(readers.values()) if v.owner and isinstance(v.owner.op, Likelihood)]
        if len(readers) != 1 or len(nodes) != 1:
            raise InputError(
                f"Only the trait may depend on `{self.vars[0].name}`, but {listing(readers)} do. Remove the others."
            )
        self.likelihood = nodes[0].op
        self._inputs = model.compile_fn(
            nodes[0].inputs, inputs=model.value_vars, on_unused_input="ignore", **(compile_kwargs or {})
        )

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
        name, free = self.vars[0].name, self.likelihood.spec.free_optimum
        chain = self.likelihood.load(*self._inputs(point), self.rng, name)[1]
        if name == "histories":
            changes = painted_rows(chain)
            return point | ({name: _padded(changes, len(point[name]))} if len(changes) <= len(point[name]) else {}), [
                {}
            ]
        rows = [chain.shifts.position * chain.traits.events, free.offset + free.unit * chain.shifts.optimum]
        return point | {name: np.array(rows[: len(point[name])])}, [{}]

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Competence:
        return (
            Competence.IDEAL
            if getattr(var.owner.op, "name", "") in ("Shifts", "Histories")
            else Competence.INCOMPATIBLE
        )


STEP_METHODS.insert(0, ShiftSweep)
