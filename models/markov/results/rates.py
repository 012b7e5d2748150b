"""Draws of rates, summarised."""

import numpy as np
import pandas as pd

from phylocause.inference.diagnostics import information_gain
from phylocause.models.markov.spec import MarkovSpec
from phylocause.models.priors import prior_density
from phylocause.models.summaries import BARELY_INFORMED, describe


def rate_table(spec: MarkovSpec, rates: np.ndarray) -> pd.DataFrame:
    """From [draw, rate] for a tree of height 1, in the tree's own units."""
    table = describe(rates / spec.layout.height, list(spec.structure.labels)).rename_axis("change")
    table.insert(0, "median", np.median(rates, axis=0) / spec.layout.height)
    gains = [information_gain(u, prior_density(p, u)) for p, u in zip(spec.rates, np.log(rates.T), strict=True)]
    return table.assign(informed=np.array(gains) >= BARELY_INFORMED)
