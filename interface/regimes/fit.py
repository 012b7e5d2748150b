"""A fitted regime model."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import xarray as xr

from phylocause import arrays
from phylocause.graphs.regimes import RegimeMap
from phylocause.inference.settings import Settings
from phylocause.models.priors import Prior
from phylocause.models.regimes.draws import RegimeDraws
from phylocause.models.regimes.priors import CountPrior, WeightPrior
from phylocause.models.regimes.results import shifts
from phylocause.models.regimes.results.record import RegimeRecord
from phylocause.models.regimes.spec import specify_regimes
from phylocause.progress import progress_bars
from phylocause.regimes import sentences
from phylocause.regimes.assumptions import assumptions
from phylocause.report.page import Page
from phylocause.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ARRAYS = {
    "u": (*arrays.DRAWS, "scalar"),
    "coefficients": (*arrays.DRAWS, "column"),
    "shifts": ("shift", "draw_and_node"),
    "places": ("shift", "position_and_optimum"),
    "probability": ("node",),
    "log_likelihood": arrays.DRAWS,
    "histories": ("change", "draw_hypothesis_node_position_and_regime"),
}


class RegimeFit(Result[RegimeRecord]):
    """The result of `pc.mixture_ou` or `pc.hansen`.

    Bayes factors, sensitivity, verdicts and what is explained away need further fits. Those run on first use.
    """

    kind = "regimes"
    _progress: bool | None = None

    @cached_property
    def _whole(self) -> RegimeRecord:
        """The record, once its further fits have run."""
        with progress_bars(self._progress, "run_regime_chain") as show:
            self._record.complete(show)
        return self._record

    @cached_property
    def idata(self) -> xr.DataTree:
        draws = self._record.draws
        return arrays.data_tree(draws, draws.derived, [draws.spec.trait], self.alarm)

    @property
    def notes(self) -> list[str]:
        return assumptions(self._record.spec)

    @property
    def log_evidence(self) -> float:
        """The natural log of the marginal likelihood; NaN if the fit has not converged."""
        return self._record.log_evidence.value

    @property
    def log_evidence_se(self) -> float:
        return self._record.log_evidence.error

    @property
    def verdicts(self) -> dict[str, str]:
        """For each hypothesis and covariate, the best verdict among its effects."""
        return {cause: verdict.value for cause, verdict in self._record.verdicts.items()}

    def weights(self) -> pd.DataFrame:
        """Each component's share of the optimum, which is not a probability.

        Beside it: `log_bf` for the model against the same without that component, the mean weight under a prior on
        optima a third as wide and three times as wide, and the `verdict`.
        """
        return self._flagged(self._whole.weight_table())

    def bayes_factors(self) -> pd.DataFrame:
        """For the events, each hypothesis and each covariate: the natural log of the Bayes factor for including it."""
        rows = {name: dataclasses.astuple(estimate) for name, estimate in self._whole.log_bf.items()}
        return self._flagged(pd.DataFrame(list(rows.values()), list(rows), ["log_bf", "log_bf_se"]))

    def events(self) -> pd.DataFrame:
        """A row for each branch, most probable first: its `clade`, and a shift's `probability` against its `prior`.

        Given a shift, `jump[trait]` is the optimum's mean change, and `position` the share of the branch before it.
        """
        return self._flagged(shifts.shift_table(self._record.draws, self._record.histories[1]))

    def shift_sets(self, least_bayes_factor: float = 5.0) -> pd.DataFrame:
        """The most probable sets of shifts, ignoring branches where the Bayes factor for a shift is below this."""
        return self._flagged(shifts.shift_sets(self._record.draws, least_bayes_factor))

    def explained_away(self) -> pd.DataFrame:
        """Each shift that is notable without some hypothesis or covariate, with its probability without and with it.

        `log_bf` is the fall in the shift's log odds, and `explained_away` marks a threefold fall across even odds.
        """
        return self._flagged(self._record.explained_table())

    def origins(self) -> pd.DataFrame:
        """For each regime: its species, its origins (a mean, if histories are sampled), and its least changes."""
        return self._flagged(self._record.origin_table())

    def effects(self, events: bool = True) -> pd.DataFrame:
        """The difference in the optimum between each pair of a hypothesis's regimes, and each covariate's slope.

        `events=False` gives the ordinary analysis, without free shifts, beside the same verdicts.
        """
        return self._flagged(self._record.effect_table(events))

    def parameters(self) -> pd.DataFrame:
        """Every parameter, the half-life and the stationary variance, with diagnostics."""
        return self._flagged(self._record.parameter_table())

    def to_regimes(self, threshold: float = 0.5) -> RegimeMap:
        """A map with a regime for each shift of probability above `threshold`, at its mean place, for `pc.hansen`."""
        self._warn_if_unconverged()
        return shifts.shifts_as_map(self._record.draws, threshold)

    def plot(self, kind: str = "tree") -> "Figure":
        """A figure: "tree" (regimes and shifts), "phenogram", "weights", or for three components "ternary"."""
        from phylocause.regimes.figures import figures_of

        return self._figure(figures_of(self._record), kind)

    def _paragraphs(self) -> list[str]:
        return sentences.paragraphs(self._whole)

    def _page(self, *, brief: bool) -> Page:
        from phylocause.regimes.page import brief_page, full_page

        return brief_page(self._whole) if brief else full_page(self._whole, self.versions)

    def _store(self) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
        record, spec, single = self._whole, self._record.spec, self._record.spec.weights.single
        facts = arrays.store_inputs(spec, record.settings) | arrays.store_diagnostics(record.diagnostics)
        facts |= {
            "n_events": spec.n_events and dataclasses.astuple(spec.n_events),
            "concentration": spec.weights.concentration,
            "single_weight": single and (single.family, single.parameters),
            "thinning": record.draws.thinning,
            "known": record.known | {"information_gain": record.information_gain},
        }
        return facts, {
            "draws": xr.Dataset({name: (dims, getattr(record.draws, name)) for name, dims in _ARRAYS.items()})
        }

    @classmethod
    def _restore(cls, facts: Mapping[str, Any], groups: xr.DataTree) -> Self:
        (graph, study, priors), single = arrays.restore_inputs(facts), facts["single_weight"]
        priors["weight"] = WeightPrior(facts["concentration"], single and Prior(single[0], tuple(single[1])))
        if facts["n_events"]:
            priors["n_events"] = CountPrior(facts["n_events"][0], tuple(facts["n_events"][1]))
        saved: dict[str, Any] = {name: groups["draws"][name].values for name in _ARRAYS}
        draws = RegimeDraws(specify_regimes(graph, study, priors), **saved, thinning=facts["thinning"])
        record = RegimeRecord(draws, arrays.restore_diagnostics(facts), Settings(**facts["settings"]), facts["known"])
        return cls(record, facts["versions"])
