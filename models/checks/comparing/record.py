"""Comparing named models, and the record of it."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from phylocause.data.study import Study
from phylocause.graphs.causal.equivalence import are_equivalent
from phylocause.graphs.errors import InputError
from phylocause.inference.batch import run_all
from phylocause.inference.evidence import Estimate, mixture
from phylocause.inference.settings import Progress, Settings
from phylocause.models.checks.comparing.data import causes_something, common_ground
from phylocause.models.checks.comparing.folds import clade_folds
from phylocause.models.checks.comparing.masks import Source, source_of
from phylocause.models.checks.comparing.nodes import CharacterPart, NodePart, SharedNodes, is_separable
from phylocause.models.checks.comparing.parts import CausalPart, Effect, Part, RegimePart
from phylocause.models.checks.comparing.scores import leave_folds_out, leave_species_out
from phylocause.models.checks.comparing.tables import evidence_table, stacking_table

WEIGHT_KINDS = {"loo": "stacking weight", "clade": "stacking weight", "evidence": "model probability"}
_OVER_PARTS = {
    "elpd": np.sum,
    "mcse": np.linalg.norm,
    "p": np.sum,
    "pareto_k": np.max,
    "refitted": np.any,
    "unreliable": np.any,
}

# Gives a whole model's evidence, or that of one trait given the rest, and the model as it was fitted for that.
type Weigher = Callable[[str, Part, Source | None], tuple[Estimate, Part]]


@dataclass(frozen=True, eq=False)
class ComparisonRecord:
    method: str
    table: pd.DataFrame
    scores: Mapping[str, pd.DataFrame]  # by model; empty for evidences
    folds: pd.Series | None
    clades: pd.Series | None
    traits: Sequence[str]  # those compared on
    is_conditional: bool  # on the models' other traits
    dags: Mapping[str, nx.DiGraph]
    effects: Mapping[str, Sequence[Effect]]
    equivalent: Sequence[tuple[str, ...]]
    mixtures: Sequence[str]  # the models that have weights of their own
    path_study: Study | None  # where the models are path models of one study
    n_species: int
    problems: list[str]
    seed: int
    n_trees: int = 1
    notes: Sequence[str] = ()


def compare_models(
    models: Mapping[str, Part],
    method: str,
    outcome: str | None,
    settings: Settings,
    max_refits: int,
    weigh: Weigher,
    progress: Progress | None,
    cores: int | None,
) -> ComparisonRecord:
    target, first = common_ground(models, outcome), next(iter(models.values()))
    source, shared = source_of(target) if target else None, SharedNodes(settings)
    compared = [target] if target else first.variables
    counted = np.any([variable.observed for variable in compared], axis=0)
    species = pd.Index(first.spec.layout.tips, name="species")[counted]
    parts = {name: _parts(name, model, method, source, shared) for name, model in models.items()}
    clades = folds = None
    if method == "clade":
        clades, folds = (pd.Series(own[counted], species) for own in clade_folds(first.spec.layout, counted))

    # A part that several models share is assessed once.
    distinct = {part: name for name, own in reversed(parts.items()) for part in own}
    work = functools.partial(_assess, weigh if method == "evidence" else None, species, folds, source, max_refits)
    done = run_all(work, list(distinct.items()), cores=cores, progress=progress, stage="Comparing")
    assessed = dict(zip(distinct, done, strict=True))
    scores, evidences, problems = {}, dict[str, dict[object, Estimate]](), []
    for name, own in parts.items():
        found = [assessed[part] for part in own]
        parts[name] = [part for _, part in found]
        if method == "evidence":
            evidences[name] = {part: value for value, part in found}
            if not math.isfinite(sum(value.value for value, _ in found)):
                raise InputError(f"'{name}' has no evidence, since it has not converged. Fit it with more draws.")
            failed = [problem for part in parts[name] for problem in part.posterior[1]]
        else:
            scores[name] = _over_parts([score.table for score, _ in found])
            failed = [problem for score, _ in found for problem in score.problems]
        problems += [f"'{name}': {problem}" for problem in failed[:3]]

    causal = {name: model.spec.dag for name, model in models.items() if isinstance(model, CausalPart)}
    is_path_model = len(causal) == len(models) and not target and len(compared) > 1
    is_path_model &= all(model.spec.study is first.spec.study for model in models.values())
    effects = {name: [effect for part in own for effect in part.effects()] for name, own in parts.items()}
    return ComparisonRecord(
        method,
        evidence_table(evidences) if evidences else stacking_table(scores, clades),
        scores,
        folds,
        clades,
        [variable.name for variable in compared],
        bool(target) or any(isinstance(model, RegimePart) for model in models.values()),
        {name: model.spec.dag for name, model in models.items()},
        {name: [e for e in own if source in (None, source_of(e.outcome))] for name, own in effects.items()},
        _equivalent_groups(causal),
        [name for name, model in models.items() if isinstance(model, RegimePart) and model.spec.sticks],
        first.spec.study if is_path_model else None,
        len(species),
        problems,
        settings.seed,
    )


def pool_trees(records: Sequence[ComparisonRecord]) -> ComparisonRecord:
    """At equal weights: a species' predictive density, like a model's evidence, is its mean over the trees."""
    first, scores, evidences = records[0], {}, dict[str, dict[object, Estimate]]()
    for name in first.dags:
        if not first.scores:
            evidences[name] = {
                name: mixture([Estimate(*own.table.loc[name, ["log_evidence", "se"]]) for own in records])
            }
            continue
        tables = [own.scores[name].loc[first.scores[name].index] for own in records]
        means = [
            mixture([Estimate(*pair) for pair in own]) for own in np.stack([t[["elpd", "mcse"]] for t in tables], 1)
        ]
        scores[name] = _over_parts(tables).assign(
            elpd=[own.value for own in means],
            mcse=[own.error for own in means],
            p=lambda table: table["p"] / len(records),
        )
    return dataclasses.replace(
        first,
        table=evidence_table(evidences) if evidences else stacking_table(scores, first.clades),
        scores=scores,
        effects={
            name: [dataclasses.replace(e, share=e.share / len(records)) for own in records for e in own.effects[name]]
            for name in first.dags
        },
        path_study=None,
        problems=[problem for own in records for problem in own.problems][:3],
        n_trees=len(records),
    )


def _assess(
    weigh: Weigher | None, species: pd.Index, folds: Any, source: Source | None, max_refits: int, task: tuple[Part, str]
) -> tuple[Any, Part]:
    """A part's evidence or its scores, and the part with its posterior."""
    part, name = task
    if weigh:
        return (part.evidence, part) if isinstance(part, NodePart | CharacterPart) else weigh(name, part, source)
    own = source if len(part.variables) > 1 else None
    if folds is None:
        return leave_species_out(part, species, own, max_refits), part
    return leave_folds_out(part, folds, own), part


def _parts(name: str, model: Part, method: str, source: Source | None, shared: SharedNodes) -> list[Part]:
    """The independent pieces of a model that the comparison needs."""
    is_cause = source is not None and causes_something(model, source)
    if method == "evidence" and is_cause:
        raise InputError(
            f"In '{name}' the outcome is also a cause, so it has no evidence of its own. Use method='loo', or leave "
            "out `outcome`."
        )
    if method != "evidence" and (obstacle := model.obstacle(source)):
        raise InputError(f"'{name}' cannot predict species that are left out, since {obstacle}.")
    if is_separable(model.spec) and not is_cause and (method != "loo" or not model.fitted):
        return [part for part in shared.of(model.spec) if source in (None, source_of(part.variables[0]))]
    # A refit's own seed is the comparison's, and it keeps as many draws as the fit did.
    own = model.fitted and dataclasses.replace(model.fitted.settings, seed=shared.settings.seed)
    return [
        dataclasses.replace(model, settings=dataclasses.replace(own, cores=shared.settings.cores)) if own else model
    ]


def _over_parts(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    columns = {name: join([table[name].to_numpy() for table in tables], axis=0) for name, join in _OVER_PARTS.items()}  # type: ignore[operator]
    return pd.DataFrame(columns, tables[0].index)


def _equivalent_groups(dags: Mapping[str, nx.DiGraph]) -> list[tuple[str, ...]]:
    """Models with the very same arrows differ in something else, on purpose, so they alone make no group."""
    groups: list[list[str]] = []
    for name, graph in dags.items():
        group = next((group for group in groups if are_equivalent(dags[group[0]], graph)), None)
        if group is None:
            groups.append(group := [])
        group.append(name)
    return [tuple(group) for group in groups if len({frozenset(dags[name].edges) for name in group}) > 1]
