"""Ranks, their test, and its table."""

import argparse

import numpy as np
import pandas as pd
from scipy import stats

from phylocause.inference.batch import run_all

# The level is shared among all the tests of a table.
LEVEL = 0.05
SHORT = {"draws": 250, "chains": 2, "cores": 1, "progress": False}


def rank(truth, values, rng, weights=None):
    """The posterior's share below the truth. Ties are split at random, so that counts have uniform ranks too."""
    below, tied = (np.average(np.ravel(own), weights=weights) for own in (values < truth, values == truth))
    return below + rng.random() * tied


def ranks_among(truth, draws, rng):
    return {name: rank(value, np.asarray(draws[name]), rng) for name, value in truth.items()}


def ranks_of_choice(name, truth, probabilities, rng):
    """In order of probability, which shows too much or too little confidence; and as listed, which shows a bias."""
    probabilities = np.asarray(probabilities)
    return {
        f"{name}, by probability": rank(probabilities[truth], probabilities, rng, probabilities),
        name: rank(truth, np.arange(len(probabilities)), rng, probabilities),
    }


def draws_of(fit):
    """By key, in the units of the data and the tree."""
    return getattr(fit._record, "main", fit._record).draws.in_units


def p_values(table):
    """Kolmogorov and Smirnov's, for each quantity, over the data sets that have it."""
    return table.apply(lambda own: stats.kstest(own.dropna(), "uniform").pvalue)


def main(description, rows, ranks):
    """`ranks((row, seed))` gives one data set's ranks by quantity. Coverage is the effect's, or else the first's."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--sets", type=int, default=200)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--only", default="", help="part of a row's name")
    given, missed = parser.parse_args(), 0
    if not (chosen := [row for row in rows if given.only in row]):
        parser.error(f"no row has '{given.only}' in its name")
    print("| Model | Tests | Least p of uniform ranks | Its quantity | Coverage | Target |\n" + "| --- " * 6 + "|")
    for row in chosen:
        table = pd.DataFrame(run_all(ranks, [(row, seed) for seed in range(given.sets)], cores=given.cores))
        p = p_values(table)
        first = table[next((name for name in table if name.startswith("effect")), table.columns[0])]
        is_met = (p > LEVEL / len(p) / len(rows)).all()
        missed += not is_met
        weakest = p.idxmin().replace("|", "given")
        cells = row, len(p), f"{p.min():.3g}", weakest, f"{first.between(0.025, 0.975).mean():.1%}"
        print(f"| {' | '.join(map(str, cells))} | {'met' if is_met else 'MISSED'} |", flush=True)
    return int(missed > 0)
