"""How well the classifier does, and how well any could."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr

from phylocause.auditing import figures
from phylocause.auditing.case import MOST_FEATURES, Case, Finding, Skipped, is_significant
from phylocause.classify.figures import validation_figure
from phylocause.classify.validation import cross_validate
from phylocause.graphs.errors import InputError, listing
from phylocause.models.checks.classifying import separation
from phylocause.models.checks.classifying.scores import SCORES, scores

_SIZES = (10, 15, 20, 30, 40, 60, 80, 120, 160, 320, 640, 1280, 2560)
_TRIALS, _NEAR = 400, 0.02
_LARGE_EFFECT = 0.8
_LEAST_AIC_GAIN, _LEAST_LOSS_GAIN = 2.0, 0.01


def held_out(case: Case) -> Finding:
    results, sentences = {"species": case.held_out}, []
    if case.sample.trees:
        try:
            results["clade"] = cross_validate(case.fit, by="clade", seed=case.settings.seed)
        except InputError as error:
            sentences.append(f"Clades cannot be left out. {error}")
    table = pd.DataFrame({by: result.scores for by, result in results.items()}).T.rename_axis("left_out")
    method = f"Each species is classified without its own label. An accuracy under {case.accuracy:.1%} is flagged."
    return (
        [*(result.summary() for result in results.values()), *sentences],
        table.assign(flagged=table["accuracy"] < case.accuracy),
        method,
        partial(validation_figure, case.held_out),
    )


def bootstrap(case: Case) -> Finding:
    found, n = case.bootstrap, len(SCORES)
    if not len(found.draws):
        raise Skipped("The method broke down in every resample.")
    columns = {"estimate": found.estimate[:n], "median": np.median(found.draws[:, :n], axis=0)}
    table = pd.DataFrame(columns | {"low": found.low[:n], "high": found.high[:n]}, pd.Index(SCORES, name="score"))
    if is_faultless := found.low[0] == 1:
        # Resamples of faultless calls are faultless, however few the species. Clopper and Pearson's bound is exact.
        k, least = len(case.sample.classes), 0.025 ** (1 / len(case.held_out.truth))
        table.loc[["accuracy", "balanced_accuracy", "mcc"], "low"] = least, np.nan, np.nan
        table.loc["random_share", "high"] = min((1 - least) * k / (k - 1), 1)
    low, high = table.loc["accuracy", ["low", "high"]]
    table["flagged"] = table.index.isin(["accuracy", "random_share"]) & (low < case.accuracy)
    what = "Held-out accuracy" if case.is_bayesian else "Accuracy on the training species, which flatters the method,"
    sentences = [
        f"{what} is {found.estimate[0]:.1%} (95% interval {low:.1%} to {high:.1%}). Its lower bound "
        f"equals guessing {table.loc['random_share', 'high']:.0%} of the time."
    ]
    sentences += ["With no wrong call to resample, that bound is the exact binomial one."] * bool(is_faultless)
    sentences += [f"The method broke down in {found.failed:.1%} of the fits, which are left out."] * (found.failed > 0)
    method = f"BCa intervals from {case.resamples:,} resamples of the species within each class, and over any trees."
    return (
        sentences,
        table,
        method,
        partial(figures.histograms, dict(zip(SCORES[:3], found.draws.T, strict=False)), table),
    )


def overlap(case: Case) -> Finding:
    classes, distances = case.known.classes, separation.half_distances(case.points, case.known.label)
    index = pd.MultiIndex.from_tuples([(classes[a], classes[b]) for a, b in distances], names=["class", "other"])
    table = pd.DataFrame({"d_over_sigma": list(distances.values())}, index)
    table["error"] = ndtr(-table["d_over_sigma"])
    table["flagged"] = table["error"] > 1 - case.accuracy
    (a, b), worst = table["error"].idxmax(), table["error"].max()
    sentence = (
        f"However many species are measured, these features alone confuse '{a}' and '{b}' {worst:.1%} of the time."
    )
    method = "The error of the best boundary between two equally common normal classes, d / sigma from each mean."
    return (
        [sentence],
        table,
        method,
        partial(figures.dot_rows, table, "error", "Least possible error", lines=[1 - case.accuracy]),
    )


def sample_size(case: Case) -> Finding:
    known, rng, p = case.known, case.rng("sample size"), len(case.known.features)
    (a, b), distance = min(separation.half_distances(case.points, known.label).items(), key=lambda pair: pair[1])
    now, ceiling = max(round(2 / (1 / known.counts[a] + 1 / known.counts[b])), p // 2 + 2), float(ndtr(distance))
    sizes = sorted({now, *(size for size in _SIZES if p < size <= 40_000 / p)})
    trials = {size: separation.boundary_trials(distance, p, size, _TRIALS, rng) for size in sizes}
    rows = [
        [*np.quantile(own.training_accuracy, [0.025, 0.975]), *np.quantile(own.true_accuracy, [0.025, 0.5])]
        for own in trials.values()
    ]
    table = pd.DataFrame(
        rows, pd.Index(sizes, name="per_class"), ["training_low", "training_high", "true_low", "true_median"]
    )
    table["flagged"] = (table.index == now) & (table["true_low"] < max(case.accuracy, ceiling - _NEAR))

    def needed(column: str, target: float) -> str:
        stays_above = (table[column] >= target)[::-1].cummin()[::-1]
        if stays_above.all():
            return f"no more than {sizes[0]:,}"
        return f"about {stays_above.idxmax():,}" if stays_above.any() else f"more than {sizes[-1]:,}"

    sentences = [f"'{known.classes[a]}' and '{known.classes[b]}' have the worth of {now} species each."]
    if ceiling > case.accuracy:
        sentences.append(
            f"To be 95% sure of being right {case.accuracy:.1%} of the time, each needs "
            f"{needed('true_low', case.accuracy)}; for training accuracy to show it, "
            f"{needed('training_low', case.accuracy)}."
        )
    else:
        sentences.append(f"No number of species gives an accuracy of {case.accuracy:.1%}: that needs better features.")
    sentences.append(
        f"To come within 2 points of the limit of {ceiling:.1%}, each needs {needed('true_low', ceiling - _NEAR)}."
    )
    method = (
        f"{_TRIALS} trials of LDA at each size, on independent normal data as far apart as the two closest classes."
    )
    return sentences, table, method, partial(figures.sample_size, table, trials[now], distance, case.accuracy)


def threshold(case: Case) -> Finding:
    probabilities, truth = case.held_out.probabilities, case.held_out.truth
    tables = {
        name: separation.trade_off(own.to_numpy(), (truth == name).to_numpy()) for name, own in probabilities.items()
    }
    table = pd.concat(tables, names=["class"])
    table["flagged"] = is_significant(table["p_value"].where(table.index.get_level_values("threshold") >= 0.5))
    found = ", ".join(f"{own.loc[0.95, 'sensitivity']:.0%} of '{name}'" for name, own in list(tables.items())[:6])
    sentences = [f"Demanding a probability of 0.95 finds {found}."]
    if len(bad := table.index[table["flagged"]].unique("class")):
        sentences.append(f"Calls of {listing(bad)} are right less often than their threshold claims.")
    return sentences, table, "Each class against the rest, on held-out species.", partial(figures.trade_offs, table)


def effect_sizes(case: Case) -> Finding:
    sample, rows = case.sample, {}
    for a, b in zip(*np.triu_indices(len(sample.classes), 1), strict=True):
        for name, values in zip(sample.features[:MOST_FEATURES], sample.measures.values.T, strict=False):
            first, second = (values[(sample.label == k) & ~np.isnan(values)] for k in (a, b))
            if min(len(first), len(second)) > 1:
                rows[name, sample.classes[a], sample.classes[b]] = separation.effect_size(first, second)
    if not rows:
        raise Skipped("No feature is measured twice in each of two classes.")
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["feature", "class", "other"])
    best = table["hedges_g"].abs().groupby(["class", "other"]).transform("max")
    table["flagged"] = best < _LARGE_EFFECT
    feature, a, b = key = table["hedges_g"].abs().idxmax()
    sentences = [
        f"The largest difference is in '{feature}', between '{a}' and '{b}': {abs(table.loc[key, 'hedges_g']):.2f} "
        f"SD, at which {table.loc[key, 'overlap']:.0%} of their distributions overlap."
    ]
    sentences += [f"Some classes differ by under {_LARGE_EFFECT} SD in every feature."] * bool(table["flagged"].any())
    method = (
        "Hedges's g, taking species as independent. `auc` is the chance that a species of `other` has the higher value."
    )
    return (
        sentences,
        table,
        method,
        partial(figures.dot_rows, table, "hedges_g", "Difference (SD)", ends=["low", "high"], lines=[0]),
    )


def features(case: Case) -> Finding:
    known, regressions, seed = case.known, case.regressions, case.settings.seed
    (values, covariates, _), classes, p = known.measures, regressions.indicators, len(known.features)
    if not 1 < p <= MOST_FEATURES:
        raise Skipped(f"This check compares from 2 to {MOST_FEATURES} features, and there are {p}.")

    def loss(chosen: list[int]) -> float:
        found = case.trained.retrained(known.with_features(chosen), seed).held_out()
        is_scored = ~np.isnan(found).any(axis=1)
        return (
            float(scores(found[is_scored], known.label[is_scored])[SCORES.index("log_loss")])
            if is_scored.any()
            else np.nan
        )

    whole, alone, rows = loss(list(range(p))), [loss([j]) for j in range(p)], {}
    lead = int(np.nanargmin(alone))
    for j, name in enumerate(known.features):
        others = [k for k in range(p) if k != j]
        without, with_class = (
            regressions.fit(values[:, j], values[:, others], covariates, *own) for own in ((), (classes,))
        )
        plain, adjusted = (
            regressions.fit(values[:, lead], classes, covariates, *own) for own in ((), (values[:, j],) * (j != lead))
        )
        rows[name] = {
            "aic_gain": without.aic - with_class.aic,
            "aic_gain_as_covariate": np.nan if j == lead else plain.aic - adjusted.aic,
            "log_loss_alone": alone[j],
            "log_loss_without": alone[others[0]] if p == 2 else loss(others),
            "log_loss_all": whole,
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("feature")
    table["flagged"] = (table["aic_gain"] < _LEAST_AIC_GAIN) & (table["log_loss_without"] < whole + _LEAST_LOSS_GAIN)
    sentences = [
        f"'{known.features[lead]}' alone has a held-out log loss of {alone[lead]:.3f}, against {whole:.3f} for all."
    ]
    idle = table.index[table["flagged"]]
    sentences.append(
        f"Given the others, nothing is gained from {listing(idle)}." if len(idle) else "Each adds to the others."
    )
    method = (
        "`aic_gain` is what the class adds to a feature's regression on the others; `aic_gain_as_covariate` is "
        "what a feature adds to the best one's regression on the class. Both allow for the tree. "
        "The dashed line is the loss with every feature."
    )
    return (
        sentences,
        table,
        method,
        partial(figures.dot_rows, table, "log_loss_without", "Held-out log loss without it", lines=[whole]),
    )
