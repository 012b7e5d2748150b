"""The one way that draws are summarised."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def describe(draws: np.ndarray, names: Sequence[str] | pd.Index) -> pd.DataFrame:
    """The mean, SD and 95% equal-tailed interval of each column of draws."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=0).reshape(2, -1)
    return pd.DataFrame({"mean": draws.mean(axis=0), "sd": draws.std(axis=0), "low": low, "high": high}, index=names)
