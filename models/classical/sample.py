"""The species that a classical method can use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from phylocause.data.study import Study
from phylocause.graphs.dag_text import Term
from phylocause.graphs.errors import InputError, listing, warn
from phylocause.graphs.layout import Layout
from phylocause.models.design import Predictor, check_design, expand
from phylocause.models.variables import Continuous, Variable, read_variable, require_study, study_layout


@dataclass(frozen=True, eq=False)
class Sample:
    layout: Layout
    outcome: Continuous
    predictors: list[Predictor]
    notes: tuple[str, ...]


def complete_variables(
    study: Study, options: Mapping[str, Mapping[str, object]]
) -> tuple[Layout, dict[str, Variable], list[str]]:
    """These methods have no model of a missing cause, so as in R the tree is cut to the complete species."""
    notes = []
    while True:
        layout = study_layout(study)
        variables = {name: read_variable(study, layout, name, **given) for name, given in options.items()}  # type: ignore[arg-type]
        incomplete = np.isnan([variable.value for variable in variables.values()]).any(axis=0)
        if not incomplete.any():
            break
        tips = np.array(layout.tips, dtype=object)
        notes.append(
            f"This method leaves out {incomplete.sum()} species with a missing or polymorphic value: "
            f"{listing(tips[incomplete])}. pc.Model uses them all."
        )
        if incomplete.all():
            raise InputError(f"Too few species: none has a value for each of {listing(options)}. Use pc.Model.")
        study = study.subset(species=tips[~incomplete].tolist())
    for variable in variables.values():
        if isinstance(variable, Continuous):
            notes += variable.notes
            if variable.has_individuals:
                notes.append(
                    f"This method uses each species' mean of '{variable.name}'. pc.Model uses the individuals."
                )
    for note in notes:
        warn(note)
    return layout, variables, notes


def complete_sample(
    study: Study, outcome: str, terms: Sequence[Term] = (), options: Mapping[str, Mapping[str, object]] | None = None
) -> Sample:
    require_study(study)
    names = [outcome, *(name for term in terms for name in term)]
    settings = {name: dict((options or {}).get(name, {})) for name in names}
    layout, variables, notes = complete_variables(study, settings)
    trait = variables[outcome]
    if not isinstance(trait, Continuous):
        raise InputError(
            f"'{outcome}' is discrete, and the outcome must be continuous. Use pc.mk for its history, or "
            "pc.Model for its causes; or choose another, or set its family."
        )
    predictors = expand(outcome, terms, variables)
    check_design(trait, predictors, trait.observed)
    return Sample(layout, trait, predictors, tuple(notes))
