"""Uyeda's comparison of a regression with a singular event."""

import math
from functools import cached_property
from typing import Any

import pandas as pd
from scipy.special import expit

from phylocause.data.study import Study
from phylocause.graphs.files import Savable
from phylocause.graphs.text import Text
from phylocause.inference.settings import settings
from phylocause.models.singular import SingularRecord, compare_singular
from phylocause.models.verdicts import STRONG_LOG_BF


class SingularComparison(Savable):
    def __init__(self, record: SingularRecord, study: Study, seed: int) -> None:
        self._record, self.study, self.seed = record, study, seed

    @property
    def log_bf(self) -> float:
        """The natural log of the Bayes factor: positive for the regression, negative for the singular event."""
        return self._record.log_bf

    @property
    def probability(self) -> float:
        """The probability of the regression, from even odds."""
        return float(expit(self.log_bf))

    @cached_property
    def idata(self) -> Any:
        """Independent draws: `slope` and `sigma_regression` of one model, `jump` and `sigma_event` of the other."""
        from arviz_base import from_dict

        return from_dict({"posterior": self._record.draws})

    def events(self) -> pd.DataFrame:
        """Where y's event fell if there was one (`probability`), and where x's fell (`probability_x`)."""
        return self._record.events.copy()

    def summary(self) -> str:
        record, top = self._record, self._record.events.iloc[0]
        models = [f"a regression of {record.y} on {record.x}", "one singular event in each trait"]
        winner, loser = models if self.log_bf > 0 else models[::-1]
        strength = (
            "strongly"
            if abs(self.log_bf) > math.log(100)
            else "weakly"
            if abs(self.log_bf) < STRONG_LOG_BF
            else "clearly"
        )
        return Text(
            f"The data {strength} favour {winner} over {loser} (log Bayes factor {self.log_bf:.1f}). An event in "
            f"{record.y} would most likely lie on the branch to {top['clade'].name} (probability "
            f"{top['probability']:.2f}). Both models take residuals to be independent; pc.Model lets them evolve."
        )

    def __repr__(self) -> str:
        return self.summary()


def singular_vs_regression(
    study: Study,
    x: str,
    y: str,
    *,
    draws: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    seed: int | None = None,
    progress: bool | None = None,
) -> SingularComparison:
    """Compare a regression of y on x with one event in each trait (Uyeda et al. 2018, case I).

    The Bayes factor is exact. The keywords are those of `Model.fit`, and affect only the draws in `.idata`.
    """
    chosen = settings(draws, chains, cores, seed)
    return SingularComparison(compare_singular(study, x, y, chosen), study, chosen.seed)
