"""The test of correlation, pooled over a sample of trees."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.study import Study
from phylocause.inference.settings import Settings
from phylocause.models.trees import rules
from phylocause.models.verdicts import STRONG_LOG_BF
from phylocause.trees.fit import PooledFit, PooledRecord


class PooledTest(PooledFit):
    """The result of `pc.correlation_test` on several trees."""

    kind = "pooled correlation"

    def _all(self, name: str) -> list[Any]:
        return [getattr(test, name) for test in self.fits.values()]

    @property
    def log_bf(self) -> float:
        """The log odds of dependence in the pooled posterior, where each tree starts from even odds."""
        return rules.pooled_log_bf(self._all("log_bf"))

    @property
    def log_bf_se(self) -> float:
        return rules.pooled_log_bf_error(self._all("log_bf"), self._all("log_bf_se"))

    @property
    def verdict(self) -> str:
        return rules.pooled_verdict(self._all("verdict"), self.log_bf > STRONG_LOG_BF)

    @property
    def pagel_p(self) -> float:
        """The mean over trees."""
        return float(np.mean(self._all("pagel_p")))

    def _model_table(self) -> pd.DataFrame:
        table = rules.stacked(self._tables("table"))
        error = np.sqrt(rules.by_row(table[["se"]] ** 2)["se"].sum()) / len(self.fits)
        return rules.pooled_table(table).assign(se=error).astype({"n_rates": int})

    @property
    def table(self) -> pd.DataFrame:
        """Each model's `weight` and `log_evidence`, as means over trees."""
        return self._flagged(self._model_table())

    @property
    def pagel_table(self) -> pd.DataFrame:
        """Means over trees."""
        return self._pooled("pagel_table")

    def events(self, model: str | None = None) -> pd.DataFrame:
        """As `PooledFit.events`: over all models, or in one, such as "independent"."""
        return self._flagged(self._event_table if model is None else self._pooled_events(model))

    def sensitivity(self) -> pd.DataFrame:
        return self._flagged(self._pooled("sensitivity"))


def pooled(study: Study, fits: Mapping[int, Any], settings: Settings) -> PooledFit:
    is_test = next(iter(fits.values())).kind == "correlation"
    return (PooledTest if is_test else PooledFit)(PooledRecord(study, fits, settings))
