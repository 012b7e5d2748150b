"""From a formula's right side, such as `log(size) * species`, to the columns of a regression."""

import itertools
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.shapes.alignment import Shapes
from phylocause.data.tables import find_column
from phylocause.graphs.dag_text import Term
from phylocause.graphs.dags import dag, term_name, terms_of
from phylocause.graphs.errors import InputError, listing, warn
from phylocause.models.variables import TRANSFORMS, apply_transform

type Values = np.ndarray | pd.Categorical

LOG_SIZE = "log(centroid_size)"
MOST_COLUMNS = 1000
CODINGS = ("treatment", "sum")


def read_terms(formula: str) -> list[Term]:
    """Single terms as they were written, and then their products. A left side is optional."""
    if not isinstance(formula, str):
        raise InputError(f"Give a formula as text, such as 'log(size) * species', not {formula!r}.")
    graph = dag(f"`the response` ~ {formula.rpartition('~')[2]}")
    causes = list(graph.predecessors("the response"))
    terms = [tuple(sorted(term, key=causes.index)) for term in terms_of(graph, "the response")]
    return sorted(terms, key=lambda term: (len(term), list(map(causes.index, term))))


def specimen_values(shapes: Shapes, name: str) -> Values:
    """A column of the specimens' table, perhaps transformed. `size` is centroid size, unless the table has its own."""
    columns = {"size": shapes.centroid_size} | dict(shapes.table.items()) | {"centroid_size": shapes.centroid_size}
    call = None if name in columns else re.fullmatch(r"(\w+)\((.+)\)", name)
    transform = call[1].lower().replace("ln", "log") if call else None
    if transform not in (None, *TRANSFORMS):
        raise InputError(f"'{name}' is not a column. The transforms are {listing(TRANSFORMS)}.")
    column = find_column(call[2] if call else name, columns)
    if columns[column] is shapes.centroid_size and np.allclose(shapes.centroid_size, 1, atol=0.01):
        warn("Every centroid size is about 1, so these specimens were already scaled. Add their sizes as a column.")
    if columns[column].dtype.kind not in "iuf":
        if transform:
            raise InputError(f"'{column}' holds text, so it has no {transform}. Write plain numbers in it.")
        return shapes.groups(column)
    return apply_transform(transform, np.asarray(columns[column], float), column, shapes.table.index.to_numpy())


def continuous_values(shapes: Shapes, name: str) -> np.ndarray:
    values = specimen_values(shapes, name)
    if isinstance(values, pd.Categorical):
        raise InputError(f"'{name}' holds groups, but a measurement such as log(size) is needed here.")
    return values


def complete_rows(shapes: Shapes, variables: Mapping[str, Any]) -> tuple[Shapes, dict[str, Any]]:
    """The specimens that have every variable, and those variables."""
    keep = np.ones(len(shapes), bool)
    notes = []
    for name, values in variables.items():
        if (gaps := np.asarray(pd.isna(values))).all():
            raise InputError(f"No specimen has a value of '{name}'.")
        notes += [f"Left out for want of '{name}': {listing(shapes.table.index[gaps])}."] if gaps.any() else []
        keep &= ~gaps
    if keep.all():
        return shapes, dict(variables)
    kept = {name: values[keep] for name, values in variables.items()}
    kept |= {name: own.remove_unused_categories() for name, own in kept.items() if isinstance(own, pd.Categorical)}
    return shapes.subset(keep).noted(*notes), kept


def require_groups(groups: pd.Categorical, name: str, least: int, purpose: str) -> None:
    counts = groups.value_counts()
    if len(counts) < 2:
        raise InputError(f"'{name}' has only the group {listing(counts.index)}, and {purpose} needs two or more.")
    if (counts < least).any():
        raise InputError(
            f"For {purpose}, each group of '{name}' needs {least} specimens, and "
            f"{listing(counts.index[counts < least])} has fewer. Merge such groups, or leave them out of a subset."
        )


@dataclass(frozen=True, eq=False)
class Design:
    """The intercept is column 0."""

    matrix: np.ndarray
    names: list[str]
    terms: dict[str, slice]
    cells: np.ndarray  # each row's combination of levels


def build_design(terms: list[Term], variables: Mapping[str, Values], coding: str = "treatment") -> Design:
    """A factor is coded against its first level: as 0 and 1 ("treatment"), or as -1 and 1 ("sum")."""
    if coding not in CODINGS:
        raise InputError(f"`coding` must be one of {listing(CODINGS)}, not {coding!r}.")
    n = len(next(iter(variables.values())))

    def columns_of(name: str) -> list[tuple[str, Callable[[], np.ndarray]]]:
        values = variables[name]
        if not isinstance(values, pd.Categorical):
            return [(name, lambda: values)]
        base = (values.codes == 0) * float(coding == "sum")
        levels = list(enumerate(values.categories))[1:]
        return [(f"{name}[{level}]", lambda code=code: (values.codes == code) - base) for code, level in levels]  # type: ignore[misc]

    names, columns, spans = ["Intercept"], [np.ones(n)], {}
    for term in terms:
        parts, label = list(map(columns_of, term)), term_name(list(term))
        width = math.prod(map(len, parts))
        if len(names) + width >= min(n, MOST_COLUMNS):
            raise InputError(
                f"With '{label}' the model has {len(names) + width:,} coefficients, too many for {n:,} rows (the limit "
                f"is {MOST_COLUMNS:,}). Remove a term, or merge some levels."
            )
        spans[label] = slice(len(names), len(names) + width)
        for combination in itertools.product(*parts):
            names.append(term_name([name for name, _ in combination]))
            columns.append(np.prod([make() for _, make in combination], axis=0))
    matrix = np.column_stack(columns)
    lengths = np.linalg.norm(matrix, axis=0)
    # Sizes that differ only by rounding, as those of specimens that were already aligned do, count as constant.
    new = np.abs(np.diag(np.linalg.qr(matrix, mode="r"))) > 1e-9 * np.maximum(lengths, 1)
    for label, span in spans.items():
        if span.start == span.stop or not new[span].all():
            raise InputError(
                f"'{label}' is constant, or is determined by the terms before it, so its effect cannot be estimated. "
                "Remove it. A product of factors needs specimens in every combination, and a slope needs two sizes."
            )
    codes = [values.codes for values in variables.values() if isinstance(values, pd.Categorical)]
    cells = np.unique(np.column_stack([np.zeros(n, int), *codes]), axis=0, return_inverse=True)[1]
    return Design(matrix, names, spans, cells)
