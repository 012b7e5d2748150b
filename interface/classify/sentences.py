"""A classifier's result in plain sentences."""

from typing import TYPE_CHECKING, Any

from phylocause.classify.validation import cross_validate
from phylocause.graphs.errors import listing
from phylocause.wording import checks_passed, joined, listed_notes

if TYPE_CHECKING:
    from phylocause.classify.fit import ClassifierFit

STRONG = 0.95
MOST_SPOKEN = 8


def percent(share: float) -> str:
    return "over 99%" if share > 0.995 else "under 1%" if share < 0.005 else f"{share:.0%}"


def subject(fit: Any) -> str:
    sample = fit._trained.sample
    sizes = joined(f"{count} '{name}'" for name, count in zip(sample.classes, sample.counts, strict=True))
    features = joined(sample.features) if len(sample.features) <= 6 else f"{len(sample.features)} features"
    given = f", given {joined(sample.covariates)}" if sample.covariates else ""
    where = {0: "with no tree", 1: "on one tree"}.get(len(sample.trees), f"on {len(sample.trees)} trees")
    return f"'{fit._label}' from {features}{given}, {where}. The labelled species are {sizes}."


def headline(call: Any) -> str:
    if call.resembles_no_class:
        return f"{call.Index} resembles no class, so its call ('{call.call}') should not be trusted."
    strength = "is" if call.low >= STRONG else "is probably" if call.low > 0.5 else "is uncertain, and leans to"
    return f"{call.Index} {strength} '{call.call}'."


def detail(call: Any, has_tree: bool) -> str:
    prior = "ancestry alone" if has_tree else "the class prior"
    ends = " to ".join(dict.fromkeys(map(percent, (call.low, call.high))))
    return (
        f"The probability is {percent(call.probability)} (95% interval {ends}). "
        f"Traits alone give {percent(call.traits)}, and {prior} {percent(call.ancestry)}."
    )


def overview(calls: Any) -> str:
    if not len(calls):
        return "No species is unlabelled. Pass new measurements to `classes`, or leave a fossil's label empty."
    odd = calls.index[calls["resembles_no_class"]]
    strong = ((calls["low"] >= STRONG) & ~calls["resembles_no_class"]).sum()
    text = f"Of {len(calls):,} unlabelled species, {strong} can be called with a lower bound of {STRONG:.0%} or more."
    text += f" These resemble no class: {listing(odd)}." if len(odd) else ""
    return text + (" `calls()` lists them all." if len(calls) > MOST_SPOKEN else "")


def correction(fit: "ClassifierFit") -> str:
    if not fit._trained.options.temper:
        return "The probabilities are not corrected for overconfidence."
    power, hedge = fit.correction.values()
    text = f"Going by held-out species, the evidence from traits is raised to the power {power:.2f}"
    return text + (f", and the same classifier without the tree has {hedge:.0%} of the weight." if hedge else ".")


def paragraphs(fit: "ClassifierFit") -> list[str]:
    calls, has_tree = fit._unlabelled.calls(), bool(fit._trained.sample.trees)
    return [
        f"Classifying {subject(fit)} {overview(calls)}",
        "\n".join(f"{headline(call)} {detail(call, has_tree)}" for call in calls.head(MOST_SPOKEN).itertuples()),
        f"{cross_validate(fit, seed=fit.seed).summary()} {correction(fit)}",
        checks_passed(fit._record.diagnostics, {}) if fit.converged else "",
        listed_notes(fit.notes),
    ]
