"""A comparison in plain sentences."""

import math

from phylocause.graphs.errors import listing
from phylocause.models.checks.comparing.record import WEIGHT_KINDS, ComparisonRecord
from phylocause.models.classical.path_record import PathAnalysis
from phylocause.wording import number

_HOW = {
    "loo": "how well they predict each species from all the others",
    "clade": "how well they predict species whose whole clade is left out",
    "evidence": "their marginal likelihoods",
}
_MEANINGS = {
    "stacking weight": "A stacking weight is a model's share in the blend that predicts best. It is not the "
    "probability that the model is true, and of two similar models one may take all the weight.",
    "model probability": "A model probability assumes that one of these models is true, and that all were equally "
    "likely beforehand. It depends on their priors.",
}
# Under this, a difference in elpd has no reliable standard error (Sivula et al. 2025).
_LEAST_ELPD_DIFFERENCE = 4.0
_LEAST_LOG_BF = math.log(10)


def alarm(record: ComparisonRecord) -> str:
    if not record.problems:
        return ""
    return (
        f"Not every fit has converged, so these weights must not be used: {'; '.join(record.problems)}. "
        "Fit again with more draws, or simplify the models."
    )


def unreliable(record: ComparisonRecord) -> str:
    counts = {name: int(own["unreliable"].sum()) for name, own in record.scores.items()}
    cases = [f"{count} species in '{name}'" for name, count in counts.items() if count]
    if not cases or record.problems:
        return ""
    return (
        f"The scores of {', '.join(cases)} rest on too few draws, and are marked `unreliable` in `pointwise()`. Such a "
        "species is far from what the model expects, so check its data. Raise `max_refits` if it was not refitted."
    )


def headline(record: ComparisonRecord) -> str:
    table = record.table
    if record.method == "evidence":
        close = table.index[-table["log_bf"] < _LEAST_LOG_BF + 2 * table["dse"]]
    else:
        close = table.index[-table["elpd_diff"] < (2 * table["dse"]).clip(lower=_LEAST_ELPD_DIFFERENCE)]
    best = table.index[0]
    twins = [name for group in record.equivalent if best in group for name in group]
    rivals = [name for name in table.index[1:] if name in close or name in twins]
    if rivals:
        return f"'{best}' ranks first, but the data do not clearly prefer it to {listing(rivals, 12)}."
    return f"'{best}' ranks first, clearly ahead of the rest."


def basis(record: ComparisonRecord) -> str:
    traits = listing(record.traits, 12) + ", given each model's other traits" * record.is_conditional
    return (
        f"The {len(record.table)} models are judged by {_HOW[record.method]}, on {record.n_species} species' {traits}"
        f"{f', averaged over {record.n_trees:,} trees' * (record.n_trees > 1)}."
    )


def weights(record: ComparisonRecord) -> str:
    kind, shown = WEIGHT_KINDS[record.method], record.table["weight"].sort_values(ascending=False)
    listed = ", ".join(f"'{name}' {weight:.2f}" for name, weight in shown.items() if weight >= 0.005)
    return f"By {kind}: {listed}. {_MEANINGS[kind]}"


def cautions(record: ComparisonRecord) -> list[str]:
    found = [
        f"{listing(group, 12)} are Markov equivalent: they imply the same independencies, so the data cannot choose "
        "their arrows' directions. Any gap between them comes from the priors and from how residuals are assumed to "
        "evolve."
        for group in record.equivalent
    ]
    if record.mixtures:
        found.append(
            f"The weights inside {listing(record.mixtures)} are a third kind: mixture shares, which say how much of "
            "the optimum each component sets. They cannot be read beside these."
        )
    return [*found, *filter(None, [unreliable(record)])]


def paragraphs(record: ComparisonRecord, classical: PathAnalysis | None) -> list[str]:
    found = [f"{headline(record)} {basis(record)}", weights(record), *cautions(record)]
    if classical is not None:
        best = classical.table.iloc[0]
        test = f"Fisher's C = {number(best['C'])}, p = {number(best['p_value'])}" if best["k"] else "nothing to test"
        found.append(f"Classical path analysis, which allows no events, ranks '{classical.best}' first ({test}).")
    return found
