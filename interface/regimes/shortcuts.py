"""Short ways to write and fit the graphs of adaptive hypotheses."""

from collections.abc import Mapping, Sequence
from typing import Any

from phylocause.data.study import Study
from phylocause.graphs.regimes import RegimeMap
from phylocause.model import Model
from phylocause.models.regimes.graph import Hypotheses, regime_graph
from phylocause.regimes.fit import RegimeFit


def mixture_ou(
    study: Study,
    trait: str,
    hypotheses: Hypotheses = None,
    *,
    priors: Mapping[str, Any] | None = None,
    covariates: Sequence[str] | str = (),
    se: str | None = None,
    estimate_error: bool = False,
    events: bool = True,
    histories: str = "average",
    **sampling: Any,
) -> RegimeFit:
    """Weigh adaptive hypotheses against free shifts of a trait's optimum (Uyeda et al. 2018, case II).

    The optimum is a weighted mean of one painting for each hypothesis and of one, "events", that is inferred.

    Args:
        hypotheses: From names to regime maps or discrete columns. With none, this only looks for shifts.
        priors: PyMC distributions in the user's units, for "alpha", "sigma2", "optimum", "weight", "n_events",
            "effect", "error_sd" or "within_sd", or for one element, as in "optimum[diet[fruit]]".
        covariates: Continuous traits, such as body size, that act at the tips.
        se: A column of the trait's standard errors.
        estimate_error: Add an unknown error that is the same at every tip.
        events: Whether free shifts compete.
        histories: For a discrete column: "average" over its histories under a Markov model, or take one by "parsimony".
        sampling: The keywords of `Model.fit`.

    Example:
        >>> import phylocause as pc
        >>> study = pc.example("sunfish")
        >>> fit = pc.mixture_ou(study, "gape_width", {"diet": pc.paint_column(study, "feeding_mode")}, seed=1)
        >>> fit.origins()[["regime", "n_species", "replicates"]]
          regime  n_species  replicates
        0    non         12           5
        1   pisc         16           5
        >>> bool(fit.parameters().loc["weight[diet]", "mean"] > 0.5)
        True
    """
    options = {"se": se, "estimate_error": estimate_error, "events": "shifts" if events else False, "rates": "shared"}
    graph = regime_graph(study, trait, hypotheses, covariates, histories=histories, **options)
    return Model(graph, study, priors=priors).fit(**sampling)


def hansen(
    study: Study,
    trait: str,
    regimes: RegimeMap | str,
    *,
    process: str = "ou",
    root: str = "optimum",
    rates: str = "shared",
    priors: Mapping[str, Any] | None = None,
    covariates: Sequence[str] | str = (),
    se: str | None = None,
    estimate_error: bool = False,
    **sampling: Any,
) -> RegimeFit:
    """Fit one painting, with no free shifts: an optimum for each regime (Hansen 1997).

    Args:
        regimes: A regime map, or a discrete column, which is painted by parsimony.
        process: "ou", or "brownian", where regimes differ only in rate.
        root: "optimum" (at its regime's optimum), "stationary" (drawn about that) or "estimated" (a `root_state`).
        rates: "shared", or "by_regime" for a `sigma2` in each.

    The other arguments are those of `mixture_ou`.
    """
    options = {"process": process, "root": root, "rates": rates, "se": se, "estimate_error": estimate_error}
    options["histories"] = "parsimony"
    hypotheses = {regimes if isinstance(regimes, str) else "regime": regimes}
    return Model(regime_graph(study, trait, hypotheses, covariates, events=False, **options), study, priors=priors).fit(
        **sampling
    )
