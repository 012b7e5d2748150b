"""One job on each tree of a study."""

import warnings
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from phylocause.data.study import Study
from phylocause.graphs.errors import InputError, warn
from phylocause.graphs.regimes import RegimeMap
from phylocause.graphs.tree import Tree

# A pooled mean is then known to a fourteenth of its SD between trees.
MOST_TREES = 200
# Kept, so that models of one sample share each tree's layout, and comparisons can share their nodes.
_SINGLES: WeakKeyDictionary[Study, dict[int, Study]] = WeakKeyDictionary()


def is_sample(study: object) -> bool:
    return isinstance(study, Study) and len(study.trees) > 1


def chosen_trees(study: Study) -> list[int]:
    """The places in `study.trees` of those that are used."""
    count = len(study.trees)
    return np.linspace(0, count - 1, min(count, MOST_TREES)).round().astype(int).tolist()


def thinning_notes(study: Study) -> list[str]:
    note = (
        f"Of the {len(study.trees):,} trees, {MOST_TREES} were used, evenly spaced from the first to the last. To "
        "choose them, or to drop a burn-in, use study.on_trees(numbers)."
    )
    return [note] if len(study.trees) > MOST_TREES else []


def on_each_tree[T](study: Study, job: Callable[[Study, int], T]) -> dict[int, T]:
    """By place in `study.trees`. The job gets a study of one tree, and that place. Each warning is raised once."""
    answers, singles = {}, _SINGLES.setdefault(study, {})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for number in chosen_trees(study):
            try:
                if number not in singles:
                    singles[number] = study.on_trees([number])
                answers[number] = job(singles[number], number)
            except InputError as error:
                if not answers:  # most likely a fault that every tree shares
                    raise
                raise InputError(f"On tree {number + 1:,} of {len(study.trees):,}: {error}") from None
    for note in thinning_notes(study):
        warn(note)
    for message, category in dict.fromkeys((str(warning.message), warning.category) for warning in caught):
        warn(message, category)
    return answers


def regimes_on(regimes: Any, study: Study, number: int) -> Any:
    """One tree's part of a hypothesis, which is a column or a map for each of the study's trees."""
    if regimes is None or isinstance(regimes, str):
        return regimes
    count = len(regimes) if isinstance(regimes, list | tuple) else 1
    if count != len(study.trees):
        raise InputError(
            f"A regime map belongs to one tree, and the study has {len(study.trees):,} trees but the hypothesis has "
            f"{count:,}. Name a discrete column, or give a list with a map for each tree, in the trees' order."
        )
    return RegimeMap(regimes[number]) if isinstance(regimes[number], Tree) else regimes[number]
