"""Interventions and mediated effects as tables, from one tree or from several."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from phylocause.models.causal.results.interventions import Answer
from phylocause.models.causal.results.record import CausalRecord
from phylocause.models.summaries import describe
from phylocause.models.verdicts import Verdict

# One tree's answers, and its singular arrows.
type Answers = tuple[Mapping[tuple, Answer], set[tuple[str, str]]]


def ask(record: CausalRecord, events: bool, question: Callable[..., Any], *arguments: Any) -> Answers:
    found = question(record.analysis(events).draws, *arguments, record.settings.generators(3, 1)[0])
    return found, {arrow for arrow, own in record.verdicts_by_arrow().items() if Verdict.SINGULAR in own.values()}


def _table(trees: Sequence[Answers], levels: Sequence[str]) -> pd.DataFrame:
    first = trees[0][0]
    draws = np.column_stack([np.concatenate([found[key].draws for found, _ in trees]) for key in first])

    def singular(answer: Answer) -> str:
        arrows = (arrow for arrow in sorted(answer.arrows) if 2 * sum(arrow in own for _, own in trees) >= len(trees))
        return "; ".join(" -> ".join(arrow) for arrow in arrows)

    return describe(draws, pd.MultiIndex.from_tuples(list(first), names=levels)).assign(
        identified=[answer.identified for answer in first.values()], singular_arrows=list(map(singular, first.values()))
    )


def intervention_table(trees: Sequence[Answers], settings: Iterable[str]) -> pd.DataFrame:
    """A row for each outcome and each choice of settings, which are its first columns."""
    levels = [f"do({name})" for name in settings]
    return _table(trees, [*levels, "outcome"]).reset_index(levels)


def mediation_table(trees: Sequence[Answers]) -> pd.DataFrame:
    return _table(trees, ["effect", "edge"]).reset_index("edge")
