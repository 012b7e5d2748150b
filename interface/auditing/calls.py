"""How firm each unlabelled species' call is."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from phylocause.auditing import figures
from phylocause.auditing.case import MOST_FEATURES, Case, Finding, Skipped
from phylocause.classify.sentences import STRONG
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import lay_out
from phylocause.models.checks.classifying.distributions import relative_ranges
from phylocause.models.checks.classifying.scores import SCORES
from phylocause.models.checks.comparing.folds import clade_folds
from phylocause.models.variables import TRANSFORMS, find_source

# Myhrvold et al.'s variation, about half the median range among repeats of one bone.
DEFAULT_ERROR = 0.1
_LARGE_CHANGE, _DEFAULT_GROUPS = 0.2, 4


def _species(table: pd.DataFrame) -> str:
    return listing(table.index[table["flagged"]].unique("species"))


def _has_moved(table: pd.DataFrame, after: str) -> pd.Series:
    """The call changes, or falls far, or loses its strength."""
    fall = table["probability"] - table[after]
    return (
        table["call_changes"]
        | (fall > _LARGE_CHANGE)
        | ((table["probability"] >= STRONG) & (table[after] < STRONG - 0.05))
    )


def lower_bounds(case: Case) -> Finding:
    calls, found = case.calls, case.bootstrap
    if not len(found.draws):
        raise Skipped("The method broke down in every resample.")
    places = len(SCORES) + np.searchsorted(case.sample.unlabelled, calls["row"])
    table = calls[["call", "probability"]].assign(low=found.low[places], high=found.high[places])
    table["percentile_low"], table["percentile_high"] = np.quantile(found.draws[:, places], [0.025, 0.975], axis=0)
    table["flagged"] = ~(table["low"] >= STRONG)
    sentences = [
        f"When the labelled species are resampled, the lower bound is {STRONG:.0%} or more for "
        f"{(~table['flagged']).sum()} of {len(table)} calls."
    ]
    sentences += [f"It is less for {_species(table)}."] * bool(table["flagged"].any())
    method = f"95% BCa intervals from {case.resamples:,} resamples of the training species, and over any trees."
    draw = partial(
        figures.dot_rows, table, "probability", "Probability of the call", ends=["low", "high"], lines=[STRONG]
    )
    return sentences, table, method, draw


def _error_of(case: Case, name: str) -> tuple[np.ndarray, float, str]:
    """By species, a likely error on the feature's own scale. Also the repeats' relative range, and a description."""
    column, transform = find_source(case.study, name)
    rows = case.study.numbers(column)
    raw = pd.Series(rows).groupby(case.study.row_species).mean().to_numpy()
    is_log = not transform and bool(re.match(r"(log|ln)(\d+|_|\W|(?-i:[A-Z]))", column, re.IGNORECASE))
    ranges = relative_ranges(rows, case.study.row_species)
    relative_range = float(np.median(ranges)) if len(ranges) else np.nan
    share = case.error.get(name, case.error.get(column)) if isinstance(case.error, Mapping) else case.error
    errors, j = case.sample.measures.errors, case.sample.features.index(name)
    if share is None and not len(ranges) and errors is not None and errors[:, j, j].any():
        return 2 * np.sqrt(errors[:, j, j]), relative_range, "two standard errors"
    is_given, share = (
        share is not None or not len(ranges),
        share or (relative_range / 2 if len(ranges) else DEFAULT_ERROR),
    )
    with np.errstate(all="ignore"):
        size = np.abs(raw * (TRANSFORMS[transform][1](raw) if transform else 1))
    if is_log and is_given:  # the share is of what was measured, not of its logarithm
        size = np.full(len(raw), 1 / np.log(10) if "10" in column else 1.0)
    return (
        share * np.nan_to_num(size),
        relative_range,
        f"{share:.0%}" + ("" if is_given else " (half the range of repeats)"),
    )


def measurement_error(case: Case) -> Finding:
    calls, tables, said = case.calls, {}, []
    rows, codes = np.tile(calls["row"], 2), np.tile(calls["code"], 2)
    for j, name in enumerate(case.sample.features[:MOST_FEATURES]):
        (errors, relative_range, how), measures = _error_of(case, name), case.sample.measures.take(rows)
        measures.values[:, j] += np.repeat([-1, 1], len(calls)) * errors[rows]
        found = case.trained.predict(rows, measures)
        own = found[np.arange(len(rows)), codes].reshape(2, -1)
        columns = {
            "relative_range": relative_range,
            "shift": errors[calls["row"]],
            "lowest": own.min(axis=0),
            "highest": own.max(axis=0),
        }
        changes = (found.argmax(axis=1) != codes).reshape(2, -1).any(axis=0)
        tables[name] = calls[["call", "probability"]].assign(**columns, call_changes=changes)
        said.append(f"'{name}' by {how}")
    table = pd.concat(tables, names=["feature"]).swaplevel().loc[calls.index]
    table["flagged"] = _has_moved(table, "lowest")
    verdict = (
        f"weakens or changes the call of {_species(table)}" if table["flagged"].any() else "leaves every call standing"
    )
    method = "Each feature is moved up and down in turn. `relative_range` is the median among species with repeats."
    draw = partial(
        figures.dot_rows,
        table,
        "probability",
        "Probability of the call",
        ends=["lowest", "highest"],
        lines=[0.5, STRONG],
    )
    return [f"Moving {' or '.join(said[:4])}{' and so on' * (len(said) > 4)} {verdict}."], table, method, draw


def rows_of(case: Case, members: Any) -> np.ndarray:
    """A group is a list of species, or a condition as in `Study.subset(where=...)`."""
    names = case.study.subset(where=members).species if isinstance(members, Mapping) or callable(members) else members
    return case.study.trees[0].tip_positions(names)


def _groups(case: Case) -> dict[str, np.ndarray]:
    if case.drop is not None:
        return {str(name): rows_of(case, members) for name, members in case.drop.items()}
    sample, crowded = case.sample, case.genera[case.genera["flagged"]].head(_DEFAULT_GROUPS)
    groups = {f"{genus} in '{name}'": np.array(rows) for (name, genus), rows in crowded["rows"].items()}
    groups |= {case.marked[0]: np.flatnonzero(case.marked[1] == 1)} if case.marked else {}
    if sample.trees:
        layout = lay_out(sample.trees[0])
        clades = clade_folds(layout, sample.label[layout.order] >= 0)[0]
        for rows in (layout.order[clades == number] for number in np.unique(clades)[:_DEFAULT_GROUPS]):
            groups[f"{sample.names[rows[0]]} and {len(rows) - 1} relatives"] = rows
    return groups


def dropped_groups(case: Case) -> Finding:
    calls, sample, tables, sentences = case.calls, case.sample, {}, []
    for name, members in _groups(case).items():
        dropped = np.intersect1d(members, sample.labelled)
        kept = np.setdiff1d(np.arange(len(sample.names)), dropped)
        smaller = sample.take(kept)
        try:
            if smaller.counts.min() < 2:
                raise InputError(f"'{sample.classes[smaller.counts.argmin()]}' would have under two species.")
            found = case.trained.retrained(smaller, case.settings.seed).predict(np.searchsorted(kept, calls["row"]))
        except (InputError, np.linalg.LinAlgError) as error:
            sentences.append(f"The group {name} cannot be dropped: {error}")
            continue
        columns = {"dropped": len(dropped), "without": found[np.arange(len(calls)), calls["code"]]}
        changes = (found.argmax(axis=1) != calls["code"]) & ~np.isnan(columns["without"])
        tables[name] = calls[["call", "probability"]].assign(**columns, call_changes=changes)
    if not tables:
        raise Skipped(" ".join([*sentences, "Name groups to drop, as in drop={'whales': [...]}."]))
    table = pd.concat(tables, names=["group"])
    table["flagged"] = _has_moved(table, "without")
    moved = table[table["flagged"]].groupby("group", sort=False)
    found_out = [f"Without {name}, the call of {_species(own)} weakens or changes." for name, own in moved]
    draw = partial(
        figures.dot_rows,
        table,
        "without",
        "Probability of the call, without the group",
        ends=["probability"],
        lines=[0.5],
    )
    method = "The classifier is trained again without each group. A line runs from the first probability."
    return [*(found_out[:4] or [f"No call rests on any of {len(tables)} groups."]), *sentences], table, method, draw


def training_range(case: Case) -> Finding:
    calls, sample, rows = case.calls, case.sample, {}
    for name, values in zip((*sample.features, *sample.covariates), sample.measures.columns.T, strict=True):
        known = pd.Series(values[sample.labelled])
        low, high, by_class = known.min(), known.max(), known.groupby(sample.label[sample.labelled]).agg(["min", "max"])
        own = values[calls["row"]]
        columns = {"value": own, "lowest": low, "highest": high, "place": (own - low) / (high - low)}
        ends = by_class.loc[calls["code"]].to_numpy()
        rows[name] = pd.DataFrame(columns | {"beyond_its_class": (own < ends[:, 0]) | (own > ends[:, 1])}, calls.index)
    table = pd.concat(rows, names=["feature"]).swaplevel().loc[calls.index]
    table["flagged"] = (table["place"] < 0) | (table["place"] > 1)
    features = listing(table.index[table["flagged"]].unique("feature"))
    sentence = (
        f"The call of {_species(table)} is an extrapolation: no labelled species has so extreme a value of {features}."
    )
    sentences = [
        sentence if table["flagged"].any() else "Every unlabelled species lies within the labelled ones' range."
    ]
    draw = partial(figures.dot_rows, table, "place", "Place in the training range", lines=[0, 1])
    return sentences, table, "Each value against the least (0) and the greatest (1) among labelled species.", draw
