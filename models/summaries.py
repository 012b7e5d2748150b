"""The one way that draws are summarised."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from phylocause.graphs.layout import Layout
from phylocause.inference.diagnostics import Diagnostics

# A normal posterior with 60% of its prior's SD has gained this many nats.
BARELY_INFORMED = 0.2


def describe(draws: np.ndarray, names: Sequence[str] | pd.Index) -> pd.DataFrame:
    """The mean, SD and 95% equal-tailed interval of each column of draws."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=0).reshape(2, -1)
    return pd.DataFrame({"mean": draws.mean(axis=0), "sd": draws.std(axis=0), "low": low, "high": high}, index=names)


def parameter_table(
    values: Mapping[str, np.ndarray], diagnostics: Diagnostics, gains: Mapping[str, float]
) -> pd.DataFrame:
    table = describe(np.column_stack([value.ravel() for value in values.values()]), list(values))
    return table.join(diagnostics.table).join(pd.Series(gains, name="information_gain")).rename_axis("parameter")


def branch_table(layout: Layout, probability: np.ndarray, **columns: np.ndarray) -> pd.DataFrame:
    """A row for each branch, most probable first, from arrays by node."""
    rows = np.flatnonzero((layout.row == np.arange(layout.n_nodes)) & ~layout.is_filler)[1:]
    rows = rows[np.argsort(-probability[rows], kind="stable")]
    table = {"clade": layout.clades(rows), "probability": probability[rows], "n_species": layout.size[rows]}
    return pd.DataFrame(table | {name: values[rows] for name, values in columns.items()})
