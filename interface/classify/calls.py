"""Class probabilities as tables, for every kind of classifier."""

import numpy as np
import pandas as pd

from phylocause.models.classify.sample import Sample


def class_table(probabilities: np.ndarray, names: np.ndarray, sample: Sample) -> pd.DataFrame:
    return pd.DataFrame(probabilities, index=pd.Index(list(names), name="species"), columns=list(sample.classes))


def likeliest(table: pd.DataFrame) -> pd.DataFrame:
    """A species with no probabilities has no call."""
    known = table.dropna()
    return pd.DataFrame({"call": known.idxmax(axis=1), "probability": known.max(axis=1)}, index=table.index)
