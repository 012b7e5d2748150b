"""Whether the training sample can bear the inference: its balance, confounders, and independent origins."""

import re
import warnings
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
from scipy import stats

from phylocause.auditing import figures
from phylocause.auditing.case import LEVEL, MOST_FEATURES, Case, Finding, Skipped, is_significant
from phylocause.data.study import Study
from phylocause.graphs.errors import InputError, InputWarning, listing
from phylocause.model import Model
from phylocause.models.checks.classifying.distributions import rank_permutation
from phylocause.models.checks.classifying.regression import Regressions
from phylocause.models.classify.reading import read_covariate
from phylocause.models.verdicts import Verdict

_SIZE = re.compile("mass|size|weight|diameter|length", re.IGNORECASE)
_MOST_CAUSAL_FEATURES = 6


def sample_bias(case: Case) -> Finding:
    if case.marked is None:
        raise Skipped("The labelled species are not a mix of living and extinct. Name another split with `group`.")
    (group, marks), sample, rng, rows = case.marked, case.sample, case.rng("sample bias"), {}
    for k, name in enumerate(sample.classes):
        members = (sample.label == k) & ~np.isnan(marks)
        if not members.any():
            continue
        count, inside = int(members.sum()), int(marks[members].sum())
        rows[name, "coin flip"] = inside, count - inside, stats.binomtest(inside, count).pvalue
        for feature, values in zip(sample.features[:MOST_FEATURES], sample.measures.values.T, strict=False):
            is_in = marks[own := members & ~np.isnan(values)] == 1
            rows[name, f"ranks of {feature}"] = is_in.sum(), (~is_in).sum(), rank_permutation(values[own], is_in, rng)
    table = pd.DataFrame(
        rows.values(), pd.MultiIndex.from_tuples(rows, names=["class", "test"]), ["in_group", "others", "p_value"]
    )
    table["flagged"] = is_significant(table["p_value"])
    coins = table.xs("coin flip", level="test")
    shares = ", ".join(
        f"{own.in_group} of {own.in_group + own.others} '{own.Index}'" for own in coins.head(6).itertuples()
    )
    sentences = [f"The group '{group}' holds {shares}."]
    sentences += ["That is too uneven for chance."] * bool(coins["flagged"].any())
    differing = [
        (name, test.removeprefix("ranks of ")) for name, test in table.index[table["flagged"]] if test != "coin flip"
    ]
    sentences += [f"Within '{name}', it differs from the rest in '{feature}'." for name, feature in differing[:4]]
    method = (
        "In each class: the group's count against a fair coin, and its ranks against permutations; Bonferroni's rule."
    )
    return (
        sentences,
        table,
        method,
        partial(figures.dot_rows, table, "p_value", "p", lines=[LEVEL / table["p_value"].count()], log=True),
    )


def genera(case: Case) -> Finding:
    table = case.genera.drop(columns="rows")
    crowded = [
        f"{genus} is {row.species} species and {row.share:.0%} of '{name}'."
        for (name, genus), row in table[table["flagged"]].iterrows()
    ]
    method = "A genus is the first word of a name. It is flagged at four species and a tenth of its class."
    draw = partial(figures.dot_rows, table.head(12), "share", "Share of its class", lines=[0.1])
    return crowded[:4] or ["No genus dominates a class."], table, method, draw


def confounding(case: Case) -> Finding:
    sample, sentences = case.sample, []
    columns = dict(zip((*sample.features, *sample.covariates), sample.measures.columns.T, strict=True))
    names = list(case.confounders or sample.covariates)
    if not names and len(sample.features) > 1 and (names := list(filter(_SIZE.search, sample.features))[:1]):
        sentences.append(f"'{names[0]}' was taken for body size; `confounders` names others.")
    rows, known = {}, case.known
    for name in names:
        own = [columns[name]] if name in columns else read_covariate(case.study, name, sample.label >= 0).values()
        confounder = np.transpose(list(own))[case.complete_rows]
        is_seen = ~np.isnan(confounder).any(axis=1)
        regressions, confounder = Regressions(known.take(np.flatnonzero(is_seen))), confounder[is_seen]
        if regressions.sample.counts.min() < 2 or not np.ptp(confounder, axis=0).all():
            raise Skipped(f"'{name}' is measured in too few species, or does not vary.")
        classes, k = regressions.indicators, len(known.classes)
        differs = regressions.fit(confounder, classes).p_against(regressions.fit(confounder))
        for feature, values in zip(known.features[:MOST_FEATURES], regressions.sample.measures.values.T, strict=False):
            if feature != name:
                before, after = regressions.fit(values, classes), regressions.fit(values, classes, confounder)
                sizes = [np.ptp(np.append(0, fit.coefficients[1:k])) / values.std() for fit in (before, after)]
                p_values = (
                    before.p_against(regressions.fit(values)),
                    after.p_against(regressions.fit(values, confounder)),
                )
                rows[name, feature] = differs, *sizes, *p_values
    if not rows:
        raise Skipped("Name what might explain the classes, as in confounders=['log(mass)'].")
    index = pd.MultiIndex.from_tuples(rows, names=["confounder", "feature"])
    table = pd.DataFrame(
        rows.values(), index, ["p_confounder_differs", "difference", "adjusted", "p_value", "p_adjusted"]
    )
    is_lost = (table["p_adjusted"] >= LEVEL) | (table["adjusted"] < table["difference"] / 2)
    table["flagged"] = (table["p_value"] < LEVEL) & is_lost
    for name, own in table.groupby("confounder", sort=False):
        explained = own.index[own["flagged"]].unique("feature")
        verb = "differs" if own["p_confounder_differs"].iloc[0] < LEVEL else "does not clearly differ"
        result = (
            f"explains much of their difference in {listing(explained)}"
            if len(explained)
            else "explains away no feature"
        )
        sentences.append(f"'{name}' {verb} between the classes, and {result}.")
        sentences += ["The classifier allows for it already."] * (name in sample.covariates and len(explained) > 0)
    method = (
        "The largest difference between classes, by PGLS with and without the confounder. A line starts at without."
    )
    return (
        sentences,
        table,
        method,
        partial(figures.dot_rows, table, "adjusted", "Class difference (SD)", ends=["difference"], lines=[0]),
    )


def replication(case: Case) -> Finding:
    if not case.sample.trees:
        raise Skipped("There is no tree.")
    known = case.known
    features, label = known.features[:_MOST_CAUSAL_FEATURES], case.fit._label
    # Plain names, since the columns are already transformed.
    names = {f"x{j}": name for j, name in enumerate(features)}
    frame = pd.DataFrame(case.regressions.less_covariates()[:, : len(features)], list(known.names), list(names))
    frame["label"] = [f"c{k}" for k in known.label]
    graph, base = nx.DiGraph([("label", name) for name in names]), f"c{known.counts.argmax()}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)
        try:
            study = Study(known.trees[0].prune(known.names), frame)
            model = Model(graph, study, reference={"label": base}, family=dict.fromkeys(names, "continuous"))
            effects = model.fit(seed=case.settings.seed, cores=case.cores, progress=False).effects()
        except InputError as error:
            raise Skipped(f"The causal model of '{label}' cannot be fitted. {error}") from None
    parts = [re.fullmatch(r"label(?:\[c(\d+)\])? -> (\w+)", arrow) for arrow in effects.index]
    keys = [(known.classes[int(part[1] or 1 - int(base[1:]))], names[part[2]]) for part in parts if part]
    table = effects[["mean", "low", "high", "standardized", "replicates", "verdict"]]
    table = table.set_axis(pd.MultiIndex.from_tuples(keys, names=["class", "feature"]))
    is_replicated = table["verdict"] == Verdict.REPLICATED
    table["flagged"] = (table["verdict"] == Verdict.SINGULAR) | ~is_replicated.groupby("class").transform("any")
    sentences = [
        f"'{name}' differs from '{known.classes[known.counts.argmax()]}' in '{feature}': {row.verdict}, "
        f"with {row.replicates:.0f} changes of class."
        for (name, feature), row in table[is_replicated | (table["verdict"] == Verdict.SINGULAR)].head(4).iterrows()
    ]
    if len(lacking := table.index.unique("class").difference(table.index[is_replicated].unique("class"))):
        sentences.append(
            f"No feature's difference is replicated for {listing(lacking)}, so it may not hold in a new lineage."
        )
    method = "The causal model of the class on each feature, with singular events, on the first tree."
    draw = partial(
        figures.dot_rows, table, "mean", "Difference from the commonest class", ends=["low", "high"], lines=[0]
    )
    return sentences, table, method, draw
