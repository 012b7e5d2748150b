"""One frozen specification of a trait under regimes. Its PyMC graph and its compiled sampler are both made from it."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np

from phylocause.data.study import Study
from phylocause.graphs.dags import terms_of
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import Layout
from phylocause.graphs.regimes import RegimeMap
from phylocause.inference.densities import LOG
from phylocause.models.design import Predictor, check_covariance, check_design, expand
from phylocause.models.markov.causes import read_cause
from phylocause.models.options import present_of, refuse_latent
from phylocause.models.priors import Parameter, Prior, match_priors
from phylocause.models.processes import PROCESSES, Process, find_process
from phylocause.models.regimes.painting import Hypothesis, align, paint_column, unpainted
from phylocause.models.regimes.priors import EVENTS, CountPrior, WeightPrior, count_prior, weight_prior
from phylocause.models.variables import Continuous, is_discrete, read_character, read_variable, study_layout

ROOTS = ("optimum", "stationary", "estimated")
MOST_REGIMES = 100


@dataclass(frozen=True, eq=False)
class RegimeSpec:
    dag: nx.DiGraph
    study: Study
    layout: Layout
    trait: Continuous
    process: Process
    hypotheses: tuple[Hypothesis, ...]
    covariates: tuple[Predictor, ...]
    n_events: CountPrior | None  # None where there are no free shifts
    weights: WeightPrior
    has_root_state: bool
    has_regime_rates: bool
    has_error: bool
    given_priors: Mapping[str, Prior]
    optimum_spread: float = 1.0  # stretches the prior on every optimum about its centre

    @property
    def has_events(self) -> bool:
        return self.n_events is not None

    @property
    def is_brownian(self) -> bool:
        return self.process.shape is None

    @property
    def components(self) -> list[str]:
        """In the sampler's order. Users see "events" first."""
        return [hypothesis.name for hypothesis in self.hypotheses] + [EVENTS] * self.has_events

    @property
    def averaged(self) -> list[Hypothesis]:
        """The hypotheses whose histories are sampled."""
        return [hypothesis for hypothesis in self.hypotheses if hypothesis.character]

    @property
    def shown_components(self) -> list[str]:
        return sorted(self.components, key=lambda name: name != EVENTS)

    @property
    def causes(self) -> list[str]:
        return list(self.dag.predecessors(self.trait.name))

    @cached_property
    def defaults(self) -> list[Parameter]:
        """Every parameter but the weights, with its default prior."""
        trait, height, scale = self.trait, self.layout.height, self.trait.scale

        def scaled(name: str, element: str | None, median: float, sd: float, unit: float) -> Parameter:
            return Parameter(name, element, Prior("LogNormal", (math.log(median * unit), sd)), LOG, unit, start=median)

        def level(name: str, element: str | None, sd: float) -> Parameter:
            return Parameter(
                name, element, Prior("Normal", (trait.centre, sd * scale)), unit=scale, offset=trait.centre
            )

        found = [] if self.is_brownian else [scaled("alpha", None, 4 * math.log(2), 1.5, 1 / height)]
        rates = self.hypotheses[0].regimes if self.has_regime_rates else [None]
        found += [scaled("sigma2", regime, 1.0, 2.0, scale**2 / height) for regime in rates]
        noises = ["error_sd"] * self.has_error + ["within_sd"] * trait.has_individuals
        found += [Parameter(name, None, Prior("HalfNormal", (0.0, scale)), LOG, scale, start=0.3) for name in noises]
        found += [rate for hypothesis in self.averaged for rate in hypothesis.character.rates]  # type: ignore[union-attr]
        if not self.is_brownian:
            found += [level("optimum", f"{h.name}[{regime}]", 2.0) for h in self.hypotheses for regime in h.regimes]
        found += [level("root_state", None, 10.0 if self.is_brownian else 2.0)] * self.has_root_state
        for covariate in self.covariates:
            unit = scale / covariate.scale
            found.append(
                Parameter("effect", f"{covariate.name} -> {trait.name}", Prior("Normal", (0.0, unit)), unit=unit)
            )
        return found + [level("optimum", EVENTS, 2.0)] * self.has_events

    @cached_property
    def parameters(self) -> list[Parameter]:
        chosen = []
        for parameter in self.defaults:
            prior = self.given_priors.get(parameter.key) or self.given_priors.get(parameter.name) or parameter.prior
            chosen.append(dataclasses.replace(parameter, prior=prior))
        return chosen

    def named(self, *names: str) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.name in names]

    @property
    def scales(self) -> list[Parameter]:
        return self.named("alpha", "sigma2", "error_sd", "within_sd")

    @property
    def coefficients(self) -> list[Parameter]:
        """In the order of their columns: the hypotheses' optima, the root, and the covariates."""
        return [p for p in self.named("optimum", "root_state", "effect") if p.element != EVENTS]

    @property
    def free_optimum(self) -> Parameter | None:
        """The prior of each optimum in the component that is inferred."""
        return self.parameters[-1] if self.has_events else None

    @property
    def draws_optima(self) -> bool:
        """Only normal optima can be integrated out."""
        return bool(self.free_optimum and not self.free_optimum.is_normal)

    @cached_property
    def sticks(self) -> tuple[Parameter, ...]:
        return self.weights.sticks(self.components)

    def design(self) -> np.ndarray:
        """By tip: ones in place of the optima's and the root's columns, then the covariates, then the trait."""
        values = {variable.name: variable.value for covariate in self.covariates for variable in covariate.continuous}
        levels = np.ones((len(self.coefficients) - len(self.covariates), len(self.layout.tips)))
        return np.nan_to_num(np.vstack([levels, *(c.column(values) for c in self.covariates), self.trait.value]))

    def as_sampled(self, parameter: Parameter) -> Parameter:
        """The parameter, with its prior stretched if it is an optimum."""
        if parameter.name != "optimum" or self.optimum_spread == 1:
            return parameter
        centre, shrink = parameter.prior.typical(), 1 / self.optimum_spread
        return dataclasses.replace(
            parameter, unit=parameter.unit * shrink, offset=centre + (parameter.offset - centre) * shrink
        )

    def without(self, name: str) -> "RegimeSpec":
        """The same model less one hypothesis, one covariate, or the events. Other priors stay as they are."""
        hypotheses = tuple(hypothesis for hypothesis in self.hypotheses if hypothesis.name != name)
        n_events = None if name == EVENTS else self.n_events
        return dataclasses.replace(
            self,
            hypotheses=hypotheses if hypotheses or n_events else (unpainted(self.layout),),
            covariates=tuple(c for c in self.covariates if all(variable.name != name for variable, _ in c.parts)),
            n_events=n_events,
            has_regime_rates=self.has_regime_rates and bool(hypotheses),
        )

    @property
    def notes(self) -> list[str]:
        notes = [*self.trait.notes, *(note for hypothesis in self.hypotheses for note in hypothesis.notes)]
        noisy = {
            variable.name
            for covariate in self.covariates
            for variable in covariate.continuous
            if variable.has_individuals
        }
        return notes + [f"The covariate '{name}' is each species' mean, taken as exact." for name in sorted(noisy)]


def is_regime_graph(graph: nx.DiGraph, study: Study) -> bool:
    """It asks for free shifts or for maps, or its one continuous outcome has discrete causes acting through history."""
    nodes = graph.nodes
    if any(
        "regimes" in own or own.get("events") == "shifts" or own.get("rates") in ("shared", "by_regime")
        for own in nodes.values()
    ):
        return True
    if sum(bool(graph.pred[node]) for node in graph) != 1 or any(
        own.get("latent") or present_of(study, n) != n for n, own in nodes.items()
    ):
        return False
    kinds = {node: is_discrete(study, node, own.get("family"), own.get("se")) for node, own in nodes.items()}
    arrows = [
        (kinds[cause], timing == "history", kinds[outcome]) for cause, outcome, timing in graph.edges(data="timing")
    ]
    return (True, True, False) in arrows and all(is_factor == is_history for is_factor, is_history, _ in arrows)


def specify_regimes(graph: nx.DiGraph, study: Study, priors: Mapping[str, Any] | None = None) -> RegimeSpec:
    """Check a graph of one outcome, whose `history` causes are hypotheses and whose other causes are covariates."""
    refuse_latent(graph, "A model of regimes")
    outcomes = [node for node in graph if graph.in_degree(node) or not graph.out_degree(node)]
    if len(outcomes) != 1:
        raise InputError(
            f"A graph with timing='history' or free shifts has one outcome, but this has {listing(outcomes)}."
        )
    [name], layout = outcomes, study_layout(study)
    options = graph.nodes[name]
    trait = read_variable(study, layout, name, family=options.get("family"), se=options.get("se"))
    if not isinstance(trait, Continuous):
        raise InputError(
            f"'{name}' is discrete, and only a continuous trait has optima. Choose another, or set its family."
        )
    painted = [cause for cause in graph.predecessors(name) if graph.edges[cause, name].get("timing") == "history"]
    process, root, events, is_plain = _process(options, len(painted))
    shared = {"histories": options.get("histories", "average" if is_plain else "parsimony")}
    hypotheses = tuple(_hypothesis(cause, shared | graph.nodes[cause], study, layout) for cause in painted)
    if not is_plain and any(hypothesis.character for hypothesis in hypotheses):
        raise InputError(
            "Averaging over histories needs OU with one rate and the root at its optimum. Use histories='parsimony'."
        )
    covariates = _covariates(graph, study, layout, trait, painted)
    if (n_regimes := sum(len(hypothesis.regimes) for hypothesis in hypotheses)) > MOST_REGIMES:
        raise InputError(f"The hypotheses have {n_regimes:,} regimes, and the limit is {MOST_REGIMES}. Merge some.")
    has_error = bool(options.get("estimate_error"))
    check_design(trait, covariates, trait.observed)
    check_covariance(layout, trait, process, trait.exact & (not has_error), "use estimate_error=True")

    if not isinstance(priors or {}, Mapping):
        raise InputError("`priors` maps parameters to distributions, as in {'alpha': pm.HalfCauchy.dist(0.1)}.")
    given = dict(priors or {})
    # With one component the weight is 1 whatever its prior, so one set of priors serves every comparison.
    components, weight = [EVENTS] * events + painted, given.pop("weight", None)
    spec = RegimeSpec(
        graph,
        study,
        layout,
        trait,
        process,
        hypotheses if hypotheses or events else (unpainted(layout),),
        tuple(covariates),
        count_prior(given.pop("n_events", None), len(layout.tips), int((layout.branches.share > 0).sum()))
        if events
        else None,
        weight_prior(weight if len(components) > 1 else None, components),
        has_root_state=root == "estimated",
        has_regime_rates=options.get("rates", "shared") == "by_regime",
        has_error=has_error,
        given_priors={},
    )
    extra_keys = ["weight"] * (len(components) > 1) + ["n_events"] * events
    return dataclasses.replace(spec, given_priors=match_priors(given, spec.defaults, extra_keys))


def _hypothesis(name: str, options: Mapping[str, Any], study: Study, layout: Layout) -> Hypothesis:
    if name == EVENTS:
        raise InputError(f"A hypothesis cannot be named '{EVENTS}', which is the name of the free shifts. Rename it.")
    regimes = options.get("regimes", name)
    if isinstance(regimes, RegimeMap):
        return align(name, regimes, study, layout)
    if not isinstance(regimes, str):
        raise InputError(
            f"The hypothesis '{name}' is a {type(regimes).__name__}. Give the name of a discrete column, or a map from "
            "pc.read_regimes, pc.paint_clades or pc.RegimeMap(tree)."
        )
    if options.get("histories", "parsimony") not in ("average", "parsimony"):
        raise InputError(f"`histories` cannot be {options['histories']!r}. Choose 'average' or 'parsimony'.")
    if options.get("histories") != "average":
        note = f"The history of '{regimes}' is one most parsimonious reconstruction, taken as known."
        return align(name, paint_column(study, regimes), study, layout, [note])
    hypothesis, factor = (
        align(name, paint_column(study, regimes), study, layout),
        read_character(study, layout, regimes),
    )
    allowed = factor.allowed[:, [factor.levels.index(regime) for regime in hypothesis.regimes]]
    factor = dataclasses.replace(factor, name=name, levels=tuple(hypothesis.regimes), allowed=allowed)
    return dataclasses.replace(hypothesis, character=read_cause(layout, factor, options))


def _covariates(
    graph: nx.DiGraph, study: Study, layout: Layout, trait: Continuous, painted: list[str]
) -> list[Predictor]:
    terms = [term for term in terms_of(graph, trait.name) if len(term) > 1 or term[0] not in painted]
    variables = {}
    for name in dict.fromkeys(name for term in terms for name in term):
        options = graph.nodes[name]
        variable = None if name in painted else read_variable(study, layout, name, family=options.get("family"))
        if not isinstance(variable, Continuous) or options.get("se") or name == EVENTS:
            raise InputError(
                f"'{name}' cannot be a covariate, which is continuous, has no standard error and is not named "
                f"'{EVENTS}'. Give a discrete column as a hypothesis."
            )
        if (gaps := trait.observed & ~variable.observed).any():
            raise InputError(
                f"The covariate '{name}' is missing for {listing(np.array(layout.tips)[gaps])}. Fill it in, "
                "for instance "
                f"from pc.Model('{name}', study).fit().predict(), or leave those species out with study.subset."
            )
        variables[name] = variable
    return expand(trait.name, terms, variables)


def _process(options: Mapping[str, Any], n_hypotheses: int) -> tuple[Process, str, bool, bool]:
    process, root = (
        find_process(options.get("process", "ou")),
        options.get("root", "optimum"),
    )
    root = "optimum" if root == "root_optimum" else root
    events, rates = options.get("events", True), options.get("rates", "shared")
    if process.name not in ("ou", "ou_random_root", "brownian"):
        raise InputError(f"Regimes act through 'ou' or 'brownian', not '{process.name}'. Choose one of those.")
    for name, value, allowed in (
        ("root", root, ROOTS),
        ("rates", rates, ("shared", "by_regime")),
        ("events", events, (True, False, "shifts")),
    ):
        if value not in allowed:
            raise InputError(f"`{name}` cannot be {value!r}. Choose from {listing(allowed)}.")
    if process.name == "brownian":
        if rates == "shared" and n_hypotheses:
            raise InputError("Under Brownian motion regimes can differ only in rate. Use rates='by_regime'.")
        if root == "stationary":
            raise InputError("Brownian motion has no stationary root. Leave `root` out, and it is estimated.")
        root = "estimated"
    elif root == "stationary":
        process = PROCESSES["ou_random_root"]
    is_plain = process.name == "ou" and root == "optimum" and rates == "shared"
    if not is_plain and (events or n_hypotheses > 1 or (rates != "shared" and not n_hypotheses)):
        raise InputError(
            "Free shifts and mixtures need OU with one rate and the root at its optimum. For another root, process or "
            "rates, use pc.hansen with one map."
        )
    return process, root, bool(events), is_plain
