"""`pc.audit`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from phylocause.auditing import assumptions, calls, performance, training
from phylocause.auditing.case import Case, Finding, Skipped
from phylocause.checks.record import AUDIT, Check, Checks
from phylocause.classify.sentences import subject
from phylocause.classify.validation import fitted, seed_for
from phylocause.graphs.errors import InputError, check_count, listing, suggestion
from phylocause.inference.settings import settings
from phylocause.models.classify.spec import as_names
from phylocause.models.variables import find_source
from phylocause.progress import progress_bars

CHECKS: dict[str, Callable[[Case], Finding]] = {
    "held out": performance.held_out,
    "bootstrap": performance.bootstrap,
    "lower bounds": calls.lower_bounds,
    "overlap": performance.overlap,
    "sample size": performance.sample_size,
    "measurement error": calls.measurement_error,
    "dropped groups": calls.dropped_groups,
    "sample bias": training.sample_bias,
    "distributions": assumptions.distributions,
    "normality": assumptions.normality,
    "variances": assumptions.variances,
    "clustering": assumptions.clustering,
    "features": performance.features,
    "effect sizes": performance.effect_sizes,
    "threshold": performance.threshold,
    "densities": assumptions.densities,
    "bounds": assumptions.bounds,
    "range": calls.training_range,
    "genera": training.genera,
    "confounding": training.confounding,
    "replication": training.replication,
}
_FEWEST_RESAMPLES, _MOST_RESAMPLES = 20, 100_000


def audit(
    model: Any,
    which: str | Iterable[str] | None = None,
    *,
    resamples: int = 2000,
    accuracy: float = 0.975,
    error: float | Mapping[str, float] | None = None,
    group: str | None = None,
    drop: Mapping[str, Any] | None = None,
    confounders: str | Sequence[str] | None = None,
    draws: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    seed: int | np.random.Generator | None = None,
    progress: bool | None = None,
    max_thinning: int | None = None,
) -> Checks:
    """Put a classifier through the checks of Myhrvold et al. (2024). Each gives a verdict, a table and a figure.

    Args:
        model: From `pc.classifier` (fitted or not), `pc.pfda`, `pc.lda`, `pc.qda` or `pc.discriminant`.
        which: The names of some checks; all by default.
        resamples: For the bootstrap.
        accuracy: What a conclusion needs. For two classes, the default equals guessing 5% of the time.
        error: The relative error of a measurement, for all features or by feature. By default half the range among
            repeats, or two standard errors, or else 0.1.
        group: A column of two values that may bias the sample. By default, extinct against living tips.
        drop: Groups to train without, by name: each a list of species, or a condition such as `{"habit": "diver"}`.
            By default that group, crowded genera and the largest clades.
        confounders: Columns that may explain the classes. By default the covariates, or a feature named as a size.
        seed: By default, that of a Bayesian fit.

    `cores` and `progress` are as in `Model.fit`. `draws`, `chains` and `max_thinning` are for a classifier that is
    not yet fitted.

    Example:
        >>> import phylocause as pc
        >>> study = pc.simulate.classes(40, separation=3, unlabelled=2, seed=1)
        >>> pc.audit(pc.lda(study, "label", ["x1", "x2"]), ["overlap", "range"], seed=1).verdicts
        {'overlap': 'flagged', 'range': 'passed'}
    """
    names = list(CHECKS) if which is None else as_names(which)  # type: ignore[arg-type]
    for name in names:
        if name not in CHECKS:
            raise InputError(
                f"There is no check '{name}'.{suggestion(name, CHECKS)} Choose from {listing(CHECKS, 30)}."
            )
    shares = [accuracy, *(error.values() if isinstance(error, Mapping) else [] if error is None else [error])]
    if not all(isinstance(share, float | np.floating) and 0 < share < 1 for share in shares):
        raise InputError("`accuracy` and `error` are shares between 0 and 1, such as 0.1 for 10%.")
    check_count("resamples", resamples, _FEWEST_RESAMPLES, _MOST_RESAMPLES)
    if drop is not None and not isinstance(drop, Mapping):
        raise InputError("`drop` names each group, as in drop={'whales': ['Orcinus_orca', 'Basilosaurus']}.")
    chosen = settings(draws, chains, cores, seed_for(model, seed), max_thinning)
    sampling = {"draws": draws, "chains": chains, "progress": progress, "max_thinning": max_thinning}
    fit = fitted(model, seed=chosen.seed, cores=cores, **sampling)
    with progress_bars(progress, "") as show:
        case = Case(fit, chosen, cores, show, resamples, accuracy, error, group, drop, as_names(confounders))
        _check_names(case)
        found = [_run(name, case) for name in names]
    name = getattr(fit, "name", "the Bayesian classifier")
    return Checks(found, f"{AUDIT} {name}: {subject(fit)} Seed {chosen.seed}.", chosen.seed)


def _check_names(case: Case) -> None:
    """A misspelt name is refused before any long work."""
    for name in case.confounders:
        find_source(case.study, name)
    for members in (case.drop or {}).values():
        calls.rows_of(case, members)
    valid = {*case.sample.features, *(find_source(case.study, name)[0] for name in case.sample.features)}
    if isinstance(case.error, Mapping) and (unknown := sorted(case.error.keys() - valid)):
        raise InputError(f"`error` names {listing(unknown)}, which is not a feature.{suggestion(unknown[0], valid)}")
    case.marked  # noqa: B018


def _run(name: str, case: Case) -> Check:
    if not getattr(case.fit, "converged", True):
        return Check(name, ["The fit has not converged."])
    try:
        return Check(name, *CHECKS[name](case))
    except Skipped as reason:
        return Check(name, [str(reason)])
