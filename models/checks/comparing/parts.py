"""Each kind of model as a comparison sees it: a posterior that can predict species, and be refitted without them."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from phylocause.inference.densities import constrained
from phylocause.inference.markov.likelihood import FITZJOHN
from phylocause.inference.settings import Settings
from phylocause.models.causal.sampler.chains import sample_spec
from phylocause.models.checks.comparing.causal import causal_densities
from phylocause.models.checks.comparing.gaussian import given_others, log_normal, pooled
from phylocause.models.checks.comparing.masks import Source, mask_causal, mask_space, mask_variable, source_of
from phylocause.models.markov.draws import MarkovDraws
from phylocause.models.markov.results.past import Past
from phylocause.models.markov.results.record import MarkovRecord, fit_markov
from phylocause.models.markov.sampler.evidence import estimate_evidence
from phylocause.models.regimes.results.verdicts import effects_of
from phylocause.models.regimes.sampler.chains import sample_regimes
from phylocause.models.regimes.sampler.state import scalar_blocks
from phylocause.models.variables import Variable


@dataclass(frozen=True, eq=False)
class Effect:
    name: str
    causes: tuple[str, ...]
    outcome: Variable
    draws: np.ndarray  # in the user's units
    references: tuple[str, ...] = ()  # the levels that it is measured against
    share: float = 1.0  # of its model's probability, where that model is itself an average


@dataclass(frozen=True, eq=False)
class Part(ABC):
    """A whole model, or a piece of one whose posterior is independent of the rest."""

    spec: Any
    settings: Settings
    fitted: Any = None  # its record, if it has been fitted

    @property
    @abstractmethod
    def variables(self) -> list[Variable]:
        """The traits that it models."""

    @abstractmethod
    def _sample(self, spec: Any) -> tuple[Any, list[str]]: ...

    @abstractmethod
    def _fitted_draws(self) -> tuple[Any, list[str]]: ...

    @abstractmethod
    def _masked(self, tips: np.ndarray, outcome: Source | None) -> Any: ...

    @abstractmethod
    def densities(self, draws: Any, outcome: Source | None, most: int) -> np.ndarray:
        """[draw, species]: the log density of each species' data, given what the draws saw of the others."""

    @abstractmethod
    def effects(self) -> list[Effect]: ...

    @property
    def own_event(self) -> np.ndarray:
        """By species, the probability of an event on its own branch, where `densities` does not integrate that out."""
        return np.zeros(len(self.spec.layout.tips))

    def obstacle(self, outcome: Source | None) -> str:
        """Why it cannot predict species; empty if it can."""
        return ""

    @cached_property
    def posterior(self) -> tuple[Any, list[str]]:
        """Its draws, and each convergence check that they fail."""
        return self._fitted_draws() if self.fitted else self._sample(self.spec)

    def refit(self, tips: np.ndarray, outcome: Source | None) -> tuple[Any, list[str]]:
        return self._sample(self._masked(tips, outcome))


def _quiet(*_: object) -> None:
    pass


class CausalPart(Part):
    @property
    def variables(self) -> list[Variable]:
        return self.spec.measured

    def _sample(self, spec: Any) -> tuple[Any, list[str]]:
        draws, diagnostics = sample_spec(spec, self.settings, _quiet)
        return draws, diagnostics.problems

    def _fitted_draws(self) -> tuple[Any, list[str]]:
        return self.fitted.main.draws, self.fitted.main.diagnostics.problems

    def _masked(self, tips: np.ndarray, outcome: Source | None) -> Any:
        return mask_causal(self.spec, tips, outcome)

    def densities(self, draws: Any, outcome: Source | None, most: int) -> np.ndarray:
        return causal_densities(self.spec, draws, outcome, most, self.settings.generators(6, 1)[0])

    def obstacle(self, outcome: Source | None) -> str:
        names = [variable.name for variable in self.variables if source_of(variable) == outcome]
        if any(drag.cause in names for node in self.spec.nodes for drag in node.drags):
            return f"its individuals of '{names[0]}' also explain those of another trait. Leave out `outcome`"
        for node in self.spec.nodes:
            if tracked := [track.cause.name for track in node.tracks if track.cause.name in names or not outcome]:
                return f"the history of '{tracked[0]}' is traced from every species. Give outcome='{node.name}'"
        return ""

    def effects(self) -> list[Effect]:
        alone = (
            self.fitted.dependences
            if self.fitted
            else [fit_markov(s, self.settings, _quiet) for s in self.spec.dependences]
        )
        return [effect for record in alone for effect in _markov_effects(record, 1.0)] + [
            Effect(
                str(slope.element) + " (optimum)" * bool(source.via),
                tuple(variable.name for variable, _ in source.parts),
                node.variable,
                self.posterior[0].in_units[slope.key].ravel(),
                (
                    *(f.levels[0] for f, _ in source.indicators),
                    node.outcome.scale_of(node.name) if node.outcome else "",
                ),
            )
            for node, predictor, slope in self.spec.arrows
            for source in [getattr(predictor, "source", predictor)]
        ]


class RegimePart(Part):
    @property
    def variables(self) -> list[Variable]:
        return [self.spec.trait]

    def _sample(self, spec: Any) -> tuple[Any, list[str]]:
        draws, diagnostics = sample_regimes(spec, self.settings)
        return draws, diagnostics.problems

    def _fitted_draws(self) -> tuple[Any, list[str]]:
        return self.fitted.draws, self.fitted.problems

    def _masked(self, tips: np.ndarray, outcome: Source | None) -> Any:
        return dataclasses.replace(self.spec, trait=mask_variable(self.spec.trait, tips, None))

    def densities(self, draws: Any, outcome: Source | None, most: int) -> np.ndarray:
        branches, rows = self.spec.layout.branches, []
        scalars = [parameter for block in scalar_blocks(self.spec) for parameter in block]
        for chain in draws.states(most):
            value = {p.key: float(constrained(p.link, u)) for p, u in zip(scalars, chain.u, strict=True)}
            # The core holds the residuals from the drawn coefficients, so their priors are centred on those.
            (mean, sd, drawn), residual = chain.coefficients, chain.traits.value[0].copy()
            columns = [np.zeros(len(residual)), *chain.columns[:-1, branches.tip_nodes]]
            prior, design = (np.append(0.0, mean - drawn), np.append(0.0, sd)), np.array([*columns, residual])
            others = given_others(branches, chain.traits, design, *prior, drifts=self.spec.draws_optima)
            expected, variance = others.predict(columns)
            expected += pooled(draws.spec.trait, value.get("within_sd"))[0] - residual
            measured, noise, rest = pooled(self.spec.trait, value.get("within_sd"))
            rows.append(rest + log_normal(measured - expected, variance + noise + value.get("error_sd", 0.0) ** 2))
        return np.array(rows)

    @property
    def own_event(self) -> np.ndarray:
        return self.posterior[0].probability[self.spec.layout.branches.tip_nodes]

    def effects(self) -> list[Effect]:
        painted = [hypothesis.name for hypothesis in self.spec.hypotheses]
        return [
            Effect(e.name + " (optimum)" * (e.cause in painted), (e.cause,), self.spec.trait, draws.ravel())
            for e in effects_of(self.spec)
            for draws in [e.of(self.posterior[0])]
        ]


class MarkovPart(Part):
    @property
    def variables(self) -> list[Variable]:
        return self.spec.traits

    def _sample(self, spec: Any) -> tuple[Any, list[str]]:
        record = fit_markov(spec, self.settings, _quiet)
        return record, record.problems

    def _fitted_draws(self) -> tuple[Any, list[str]]:
        return self.fitted, self.fitted.problems

    def _masked(self, tips: np.ndarray, outcome: Source | None) -> Any:
        return dataclasses.replace(self.spec, space=mask_space(self.spec.space, tips, outcome))

    def densities(self, draws: Any, outcome: Source | None, most: int) -> np.ndarray:
        past: Past = draws.past
        layout, space, rows = self.spec.layout, self.spec.space, []
        tips, given = layout.branches.tip_nodes, mask_space(space, np.ones(len(layout.tips), bool), outcome).allowed
        for number in np.linspace(0, len(past.place) - 1, min(most, len(past.place))).astype(int):
            place = int(past.place[number])
            is_below = (place > 0) & (place <= tips) & (tips < place + 2 * layout.size[place] - 1)
            chances = past.spec.space.smoothed(past.matrices[number], place).characters.outside[is_below * 1, tips]
            rows.append((chances * space.allowed).sum(axis=1) / (chances * given).sum(axis=1))
        return np.log(rows)

    @property
    def own_event(self) -> np.ndarray:
        place, layout = self.posterior[0].past.place, self.spec.layout
        return np.bincount(place, minlength=layout.n_nodes)[layout.branches.tip_nodes] / len(place)

    def obstacle(self, outcome: Source | None) -> str:
        is_circular = self.spec.space.root_rule == FITZJOHN
        return "its 'fitzjohn' root is chosen from the data to be predicted. Use another root" * is_circular

    def effects(self) -> list[Effect]:
        return _markov_effects(self.posterior[0], 1.0)


def _markov_effects(record: MarkovRecord, share: float) -> list[Effect]:
    return [
        Effect(f"{name} (rates)", (cause.name,), outcome, draws, (cause.levels[0], outcome.levels[0]), share)
        for arrow in record.spec.arrows
        for cause, outcome in [[record.spec.traits[number] for number in arrow]]
        for name, draws in record.effects(arrow).items()
    ]


class CorrelationPart(MarkovPart):
    """A correlation test is one model: its four, averaged by their probabilities."""

    def refit(self, tips: np.ndarray, outcome: Source | None) -> tuple[Any, list[str]]:
        space, count = mask_space(self.spec.space, tips, outcome), self.settings.draws * self.settings.chains
        specs = {name: dataclasses.replace(spec, space=space) for name, spec in self.fitted.specs.items()}
        rngs = self.settings.generators(2, len(specs))
        evidences = {name: estimate_evidence(specs[name], count, rng) for name, rng in zip(specs, rngs, strict=True)}
        record = dataclasses.replace(self.fitted, specs=specs, evidences=evidences, known={})
        return record, record.problems

    def effects(self) -> list[Effect]:
        found = []
        for name, own in self.fitted.evidences.items():
            unused = np.zeros((1, len(own.place)))
            draws = MarkovDraws(self.fitted.specs[name], own.rates[None], own.place[None], own.places, unused, 1)
            found += _markov_effects(MarkovRecord(draws, None, self.settings), self.fitted.weights[name])  # type: ignore[arg-type]
        return found
