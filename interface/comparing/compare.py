"""`pc.compare`: from fits, models or graphs to a table of weights."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import networkx as nx

from phylocause.classify.comparison import compare_classifiers, is_classifier
from phylocause.comparing.table import Comparison
from phylocause.data.study import Study
from phylocause.graphs.causal.nodes import find_nodes
from phylocause.graphs.dags import dag
from phylocause.graphs.errors import InputError, check_count, listing, warn
from phylocause.inference.evidence import Estimate, mixture
from phylocause.inference.settings import Settings, settings
from phylocause.model import Model
from phylocause.models.causal.spec import Spec
from phylocause.models.checks.comparing.masks import Source, source_of
from phylocause.models.checks.comparing.parts import CausalPart, CorrelationPart, MarkovPart, Part, RegimePart
from phylocause.models.checks.comparing.record import WEIGHT_KINDS, ComparisonRecord, compare_models, pool_trees
from phylocause.models.markov.spec import MarkovSpec, specify_markov
from phylocause.models.options import OF_ONE_TRAIT
from phylocause.models.regimes.spec import RegimeSpec, is_regime_graph
from phylocause.models.shapes.causal.spec import ShapeSpec
from phylocause.models.variables import find_source, require_study
from phylocause.progress import progress_bars
from phylocause.result import Result
from phylocause.trees.fit import PooledFit
from phylocause.trees.model import PooledModel

_PARTS: dict[type, Any] = {Spec: CausalPart, RegimeSpec: RegimePart, MarkovSpec: MarkovPart}


def compare(
    models: Mapping[str, Any],
    study: Study | None = None,
    *,
    method: str = "loo",
    outcome: str | None = None,
    max_refits: int = 10,
    draws: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    seed: Any = None,
    progress: bool | None = None,
    max_thinning: int | None = None,
    **options: Any,
) -> Comparison:
    """Weigh Bayesian models of the same data. Gives a DataFrame, best model first, with a `weight` for each.

    Args:
        models: By name: any fit or correlation test, a `pc.Model`, or a graph.
        study: For the graphs.
        method: "loo" predicts each species from all the others, and "clade" from those outside its fold of whole
            clades; both give stacking weights. "evidence" gives probabilities, from marginal likelihoods at equal odds.
        outcome: Compare on this one trait, given each model's others. By default all traits count together, unless
            the models have only one outcome in common.
        max_refits: For "loo", the most species that each fit is repeated without, where importance sampling fails.
        options: Keywords of `pc.Model`, for the graphs.

    The other keywords are those of `Model.fit`. The seed is by default that of the first fit.

    Example:
        >>> import phylocause as pc
        >>> graphs = {"arrow": "log(mass) -> log(home_range)", "none": "log(mass); log(home_range)"}
        >>> table = pc.compare(graphs, pc.example("mammals"), method="evidence", events=False, seed=1)
        >>> table["weight"].round(2).to_dict()
        {'arrow': 1.0, 'none': 0.0}
    """
    if not isinstance(method, str) or method not in WEIGHT_KINDS:
        raise InputError(f"There is no method {method!r}. Choose from {listing(WEIGHT_KINDS)}.")
    if not isinstance(models, Mapping) or len({str(name) for name in models}) < max(len(models), 2):
        raise InputError("Give at least two models with different names, as in {'direct': fit, 'indirect': other}.")
    check_count("max_refits", max_refits, 0)
    named = {str(name): model for name, model in models.items()}
    results = {name: model for name, model in named.items() if isinstance(model, Result)}
    seed = next((result.seed for result in results.values()), None) if seed is None else seed
    chosen = settings(draws, chains, cores, seed, max_thinning)
    graphs = {name: model for name, model in named.items() if isinstance(model, str | nx.DiGraph)}
    if graphs:
        named |= build_models(graphs, study, lambda _: options, pad=outcome is None)
    elif options or study is not None:
        raise InputError(f"{listing(options or ['study'])} can only be for graphs, and these models are built already.")

    if any(map(is_classifier, named.values())):
        sampling = {"draws": draws, "chains": chains, "cores": cores, "max_thinning": max_thinning}
        record = compare_classifiers(named, method, outcome, chosen.seed, progress=progress, **sampling)
        return _finished(record, named)

    trees = {name: list(_each_tree(model)) for name, model in named.items()}
    if len(counts := {len(own) for own in trees.values()} - {1}) > 1:
        raise InputError(f"The models are on samples of {listing(sorted(counts))} trees. Give them one sample.")
    records = []
    with progress_bars(progress, "run_chain") as show:
        for number in range(count := max(counts, default=1)):
            each = {name: own[number % len(own)] for name, own in trees.items()}
            parts = {name: _part(name, model, chosen) for name, model in each.items()}
            weigh = partial(_weigh, {name: each[name] for name in results}, chosen)
            shown = show if count == 1 else None
            records.append(compare_models(parts, method, outcome, chosen, max_refits, weigh, shown, cores))
            if count > 1:
                show("Trees", number + 1, count)
    return _finished(pool_trees(records) if count > 1 else records[0], named)


def _finished(record: ComparisonRecord, models: Mapping[str, Any]) -> Comparison:
    notes = (note for model in models.values() for note in _notes(model))
    comparison = Comparison.of(dataclasses.replace(record, notes=list(dict.fromkeys(notes))))
    comparison._warn()
    return comparison


def _notes(model: Any) -> list[str]:
    """A model that is not fitted has those of its study and its specification."""
    return model.notes if isinstance(model, Result) else [*model.study.notes, *model._spec.notes]


def _each_tree(model: Any) -> Iterable[Any]:
    if isinstance(model, PooledFit):
        return model.fits.values()
    return model.models.values() if isinstance(model, PooledModel) else [model]


def _complete(dags: Mapping[str, nx.DiGraph], study: Study) -> None:
    """Give each path model the traits that only others name, with no arrows, so that all describe the same data."""
    if any(is_regime_graph(graph, study) for graph in dags.values()):
        return
    traits = {
        find_source(study, node): (node, {key: own[key] for key in ("family", *OF_ONE_TRAIT) if key in own})
        for graph in dags.values()
        for node, own in graph.nodes.items()
        if not own.get("latent") and "regimes" not in own
    }
    for name, graph in dags.items():
        columns = {find_source(study, node)[0] for node, _ in traits.values() if node in graph}
        if added := [node for (column, _), node in traits.items() if column not in columns]:
            graph.add_nodes_from(added)
            warn(f"'{name}' does not name {listing(node for node, _ in added)}, so there it has no arrows.")


def build_models(
    graphs: Mapping[str, Any], study: Any, options_for: Callable[[nx.DiGraph], Mapping[str, Any]], *, pad: bool
) -> dict[str, Model]:
    """An option for one trait or arrow holds in the graphs that have it."""
    if study is None:
        raise InputError("A graph needs data. Give the study too, as in pc.compare(graphs, study).")
    require_study(study)
    dags, models = {name: dag(graph) for name, graph in graphs.items()}, {}
    options = options_for(whole := nx.compose_all(dags.values()))
    latent = options.get("latent") or ()
    for name in [latent] if isinstance(latent, str) else latent:
        [node] = find_nodes(whole, name)
        for graph in (graph for graph in dags.values() if node in graph):
            graph.nodes[node]["latent"] = latent[name] if isinstance(latent, Mapping) else True
    if pad and not options.get("timing"):
        _complete(dags, study)
    for name, graph in dags.items():
        elsewhere = _keys(whole) - _keys(graph)
        own = {
            option: {k: v for k, v in value.items() if _plain(k) not in elsewhere}
            if isinstance(value, Mapping)
            else value
            for option, value in options.items()
            if option != "latent"
        }
        try:
            models[name] = Model(graph, study, **own)
        except InputError as error:
            raise InputError(f"In '{name}': {error}") from None
    return models


def _keys(graph: nx.DiGraph) -> set[str]:
    """What an option may name: a trait, its column, or an arrow."""
    return {_plain(key) for key in (*graph, *graph.edges, *(node.partition("(")[2][:-1] for node in graph))}


def _plain(key: Any) -> str:
    """A prior's key stands for the element in its brackets."""
    text = "->".join(key) if isinstance(key, tuple) else str(key)
    return re.sub(r"^\w+\[(.*)\]$", r"\1", text).replace(" ", "")


def _part(name: str, model: Any, chosen: Settings) -> Part:
    if isinstance(getattr(getattr(model, "model", model), "_spec", None), ShapeSpec):
        raise InputError(f"'{name}' has a shape, and cannot be compared. See each arrow's log_bf in its effects().")
    if isinstance(model, Model):
        return _PARTS[type(model._spec)](model._spec, chosen)
    if not isinstance(model, Result):
        raise InputError(
            f"'{name}' is a {type(model).__name__}, not a Bayesian fit, a pc.Model or a graph. For fits by maximum "
            "likelihood, use pc.aic_weights."
        )
    kind = CorrelationPart if model.kind == "correlation" else _PARTS[type(model._record.spec)]
    return kind(model._record.spec, chosen, model._record)


def _weigh(
    results: Mapping[str, Any], chosen: Settings, name: str, part: Part, source: Source | None
) -> tuple[Estimate, Part]:
    rest = _other_traits(name, part, source)
    result = results[name] if name in results else _fit(part.spec, chosen)
    whole = _evidence(result)
    return whole - _evidence(_fit(rest, chosen)) if rest else whole, _part(name, result, chosen)


def _fit(spec: Any, chosen: Settings) -> Any:
    fit = Model._of(spec).fit(**dataclasses.asdict(chosen), progress=False)
    if fit.interrupted:
        raise KeyboardInterrupt
    return fit


def _evidence(result: Any) -> Estimate:
    if result.kind == "correlation":
        independent, *dependent = (own.overall for own in result._record.evidences.values())
        return mixture([independent, mixture(dependent)])
    return Estimate(result.log_evidence, result.log_evidence_se)


def _other_traits(name: str, part: Part, source: Source | None) -> Any:
    """The model of everything but the outcome, whose evidence the whole model's is divided by; or None."""
    spec, others = part.spec, [variable.name for variable in part.variables if source_of(variable) != source]
    if source is None or not others:
        return None
    graph = dag(spec.dag)
    graph.remove_nodes_from(variable.name for variable in part.variables if variable.name not in others)
    if isinstance(spec, MarkovSpec):
        kept = {rate.key for rate in specify_markov(graph, spec.study).rates} | {"rate"}
        return specify_markov(graph, spec.study, {key: own for key, own in spec.given_priors.items() if key in kept})
    if nodes := tuple(node for node in spec.nodes if node.subject in graph):
        return dataclasses.replace(spec, dag=graph, nodes=nodes)
    raise InputError(
        f"In '{name}' the outcome shares events or unknown values with its discrete causes, so it has no evidence of "
        "its own. Use method='loo'."
    )
