"""Whether the classes are the normal clouds that the method takes them for."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from phylocause.auditing import figures
from phylocause.auditing.case import LEVEL, MOST_FEATURES, Case, Finding, Skipped, is_significant
from phylocause.graphs.errors import listing
from phylocause.models.checks.classifying.distributions import ASSUMED, box_m, fit_distributions, variance_tests
from phylocause.models.classical.hopkins import VARIANTS, hopkins_test
from phylocause.models.variables import find_source

# An AICc this far behind makes a distribution a twentieth as likely as the best.
_FAR_BEHIND = 6.0
# Lilliefors's 1% point of the largest gap between distribution functions, times the root of the count.
_LARGE_GAP = 1.03
_IMPOSSIBLE_SHARE = 0.01
_HOPKINS_AXES, _HOPKINS_FEWEST, _MOST_TESTED = 3, 10, 1000


def _flagged(table: pd.DataFrame, level: str) -> str:
    return listing(table.index[table["flagged"]].unique(level))


def distributions(case: Case) -> Finding:
    fits = {name: fit_distributions(values, case.assumed_sd(name)) for name, values in case.discriminant.items()}
    table = pd.concat({name: own for name, (own, _) in fits.items()}, names=["class"])
    table["flagged"] = (table.index.get_level_values("distribution") == ASSUMED) & (table["delta"] > _FAR_BEHIND)
    sentences = [
        f"'{name}' fits best as {own.index[0]}; the assumed normal's weight is {own.loc[ASSUMED, 'weight']:.2g}."
        for name, (own, _) in list(fits.items())[:4]
    ]
    method = (
        f"Fits to the first discriminant. The assumed normal is flagged if its AICc is {_FAR_BEHIND:g} behind the best."
    )
    curves = {
        name: {family: curve(figures.span(case.discriminant[name])) for family, curve in own.items()}
        for name, (_, own) in fits.items()
    }
    return sentences, table, method, partial(figures.fitted_curves, case.discriminant, curves)


def densities(case: Case) -> Finding:
    rows = {}
    for name, values in case.discriminant.items():
        gap = stats.kstest(values, stats.norm(values.mean(), case.assumed_sd(name)).cdf).statistic
        rows[name] = {"species": len(values), "mean": values.mean(), "sd": values.std(ddof=1)}
        rows[name] |= {"assumed_sd": case.assumed_sd(name), "largest_gap": gap}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("class")
    table["flagged"] = table["largest_gap"] * np.sqrt(table["species"]) > _LARGE_GAP
    sentence = f"Cumulative distributions are off their assumed normals by up to {table['largest_gap'].max():.0%}."
    sentences = [
        sentence,
        *[f"For {_flagged(table, 'class')}, that is more than chance."] * bool(table["flagged"].any()),
    ]
    method = "Smoothed densities of the first discriminant (filled), and the normals that the method assumes (dashed)."
    return sentences, table, method, partial(figures.densities, case.discriminant, table, case.known.classes)


def normality(case: Case) -> Finding:
    known, rows = case.known, {}
    for name, values in case.discriminant.items():
        own = case.points[known.label == known.classes.index(name)].T
        for variable, column in (("discriminant", values), *zip(known.features[:MOST_FEATURES], own, strict=False)):
            if np.ptp(column) > 0:
                rows[name, variable] = tuple(stats.shapiro(column[:: len(column) // 5000 + 1]))
    table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["class", "variable"]), ["w", "p_value"])
    table["flagged"] = is_significant(table["p_value"])
    sentence = f"Within {_flagged(table, 'class')}, {_flagged(table, 'variable')} is not normal. A transform may help."
    method = "Shapiro and Wilk's test within each class, after any correction for phylogeny, with Bonferroni's rule."
    sentences = [sentence if table["flagged"].any() else "No class is clearly other than normal."]
    return sentences, table, method, partial(figures.normal_quantiles, case.discriminant)


def variances(case: Case) -> Finding:
    if len(case.discriminant) < 2:
        raise Skipped("Fewer than two classes have five species.")
    rows = variance_tests(list(case.discriminant.values()))
    groups = [
        case.points[case.known.label == k] for k in np.flatnonzero(case.known.counts > len(case.known.features) + 1)
    ]
    rows |= {"Box's M": box_m(groups)} if len(groups) > 1 else {}
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="test"), ["statistic", "p_value"])
    # The three tests of variances ask one question, so the table holds two.
    differ = table["p_value"] < LEVEL / 2
    table["flagged"] = differ & case.shares_covariance
    advice = "covariance='by_class' or QDA allows that." if case.shares_covariance else "The method allows that."
    sentence = f"The classes differ in spread, by {', '.join(table.index[differ])}. {advice}"
    method = (
        "Three tests of the discriminant's variances, and Box's of the features' covariances, which needs normality."
    )
    draw = partial(figures.dot_rows, table, "p_value", "p", lines=[LEVEL / 2], log=True)
    return [sentence if differ.any() else "The classes do not clearly differ in spread."], table, method, draw


def clustering(case: Case) -> Finding:
    known, rng, rows = case.known, case.rng("clustering"), {}
    for state, points in (
        {"raw": known.measures.values} | ({"corrected": case.corrected} if known.trees else {})
    ).items():
        centred = points - points.mean(axis=0)
        points = (
            points if points.shape[1] <= _HOPKINS_AXES else centred @ np.linalg.svd(centred, False)[2][:_HOPKINS_AXES].T
        )
        for k in np.flatnonzero(known.counts >= _HOPKINS_FEWEST):
            own = rng.permutation(points[known.label == k])[:_MOST_TESTED]
            for variant in VARIANTS if np.ptp(own, axis=0).any() else ():
                rows[known.classes[k], state, variant] = hopkins_test(own, variant, seed=rng)
    if not rows:
        raise Skipped(f"No class has {_HOPKINS_FEWEST} species.")
    table = pd.DataFrame(
        rows.values(), pd.MultiIndex.from_tuples(rows, names=["class", "points", "variant"]), ["hopkins", "p_value"]
    )
    table["flagged"] = (table["p_value"] >= LEVEL).groupby("class").transform("all")
    sentence = (
        f"The species of {_flagged(table, 'class')} cannot be told from points spread evenly, with no centre. "
        "The test is weak, and says this of most normal samples too."
    )
    method = (
        "Myhrvold et al.'s three Hopkins statistics, before and after correcting for phylogeny. Even points give 0.45."
    )
    draw = partial(figures.dot_rows, table, "hopkins", "Hopkins statistic", lines=[0.45])
    return [sentence if table["flagged"].any() else "Every class departs from an even spread."], table, method, draw


def bounds(case: Case) -> Finding:
    sample, rows = case.sample, {}
    for name, values in zip(sample.features, sample.measures.values.T, strict=True):
        known, is_transformed = values[sample.labelled], find_source(case.study, name)[1] not in (None, "sqrt")
        low = (
            0.0
            if np.nanmin(known) >= 0 and not is_transformed and not name.lower().startswith(("log", "ln"))
            else -np.inf
        )
        high = 1.0 if low == 0 and np.nanmax(known) <= 1 else np.inf
        by_class = pd.Series(known).groupby(sample.label[sample.labelled])
        spreads = (
            np.full(len(sample.classes), (known - by_class.transform("mean")).std())
            if case.shares_covariance
            else by_class.std()
        )
        for own, mean, sd in zip(sample.classes, by_class.mean(), spreads, strict=True):
            rows[name, own] = low, high, stats.norm.cdf(low, mean, sd) + stats.norm.sf(high, mean, sd)
    table = pd.DataFrame(
        rows.values(), pd.MultiIndex.from_tuples(rows, names=["feature", "class"]), ["lower", "upper", "beyond"]
    )
    table["flagged"] = table["beyond"] > _IMPOSSIBLE_SHARE
    sentence = (
        f"{_flagged(table, 'feature')} looks bounded, and a class's normal puts up to {table['beyond'].max():.0%} "
        "of its species beyond the bound. Use logit() for a proportion, or log() for a size."
    )
    method = "A feature is taken as bounded by 0 if it is never negative, and by 1 too if it never exceeds that."
    draw = partial(
        figures.dot_rows, table, "beyond", "Share of the normal that is impossible", lines=[_IMPOSSIBLE_SHARE]
    )
    return [sentence if table["flagged"].any() else "No feature presses against a bound."], table, method, draw
