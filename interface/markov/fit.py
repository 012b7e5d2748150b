"""A fitted model of discrete traits."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from phylocause import arrays
from phylocause.graphs.regimes import RegimeMap
from phylocause.inference.settings import Settings, settings
from phylocause.markov import page, sentences
from phylocause.markov.assumptions import assumptions
from phylocause.models.markov.draws import MarkovDraws
from phylocause.models.markov.results.correlation import CorrelationRecord
from phylocause.models.markov.results.record import MarkovRecord
from phylocause.models.markov.simulation import simulate
from phylocause.models.markov.spec import MarkovSpec, specify_markov
from phylocause.models.markov.states import ancestor_table, tip_table
from phylocause.models.summaries import branch_table
from phylocause.report.page import Page
from phylocause.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ARRAYS = {
    "rates": (*arrays.DRAWS, "side", "rate"),
    "place": arrays.DRAWS,
    "probability": ("node",),
    "log_likelihood": arrays.DRAWS,
}


class DiscreteResult[R: MarkovRecord | CorrelationRecord](Result[R]):
    """What a fit and a correlation test can both say. `trait` may be left out where there is only one."""

    @property
    def notes(self) -> list[str]:
        return assumptions(self._record.spec)

    def rates(self) -> pd.DataFrame:
        """The rates on most of the tree, for each unit of branch length. One not `informed` is mostly its prior."""
        return self._flagged(self._record.rate_table)

    def changes(self) -> pd.DataFrame:
        """The posterior number of changes in each trait: from each state to each, and from "any" to "any"."""
        return self._flagged(self._record.change_table)

    def ancestral_states(self, trait: str | None = None) -> pd.DataFrame:
        """Each state's probability at each split of the tree, from n1 (the root), with its `age` and its `clade`."""
        return self._flagged(ancestor_table(*self._probabilities(trait)))

    def predict(self, trait: str | None = None) -> pd.DataFrame:
        """Each state's probability in each species. This fills the gaps."""
        return self._flagged(tip_table(*self._probabilities(trait)))

    def maps(self, count: int = 100, trait: str | None = None, *, seed: int | None = None) -> list[RegimeMap]:
        """Stochastic maps: whole histories of a trait, each at another draw of the rates."""
        chosen, number = settings(count, 1, 1, self.seed if seed is None else seed), self._record.spec.space.find(trait)
        self._warn_if_unconverged()
        return self._record.past.maps(number, chosen.draws, chosen.generators(5, 1)[0])

    def _probabilities(self, trait: str | None) -> tuple[Any, tuple[str, ...], np.ndarray]:
        space = self._record.spec.space
        number = space.find(trait)
        return space.layout, space.traits[number].levels, self._record.past.probabilities(number)


class MarkovFit(DiscreteResult[MarkovRecord]):
    """The result of `pc.mk`, or of a `Model` whose traits are all discrete."""

    kind = "markov"

    @cached_property
    def idata(self) -> xr.DataTree:
        draws = self._record.draws
        return arrays.data_tree(draws, draws.in_units, draws.spec.traits, self.alarm)

    @property
    def log_evidence(self) -> float:
        """The natural log of the marginal likelihood, computed on first use."""
        return self._record.log_evidence.value

    @property
    def log_evidence_se(self) -> float:
        return self._record.log_evidence.error

    def effects(self, events: bool = True) -> pd.DataFrame:
        """How far each level of a cause moves the outcome's stationary log odds, laid out as `Fit.effects`.

        The odds are of the outcome's `state`, `against` its reference. Where `state` is "any change", the effect is on
        the outcome's log rate. `log_bf`, `replicates` and `verdict` are those of the whole arrow.
        """
        return self._flagged(self._record.effect_table(events))

    def events(self) -> pd.DataFrame:
        """A row for each branch, most probable first: its `clade`, and the `probability` that the event fell there."""
        return self._flagged(branch_table(self._record.spec.layout, self._record.event_probabilities))

    def parameters(self) -> pd.DataFrame:
        """Every parameter, with diagnostics. A `rate` holds outside any event's clade, and a `clade_rate` inside."""
        return self._flagged(self._record.parameter_table())

    def simulate(self, draws: int = 100, *, seed: int | None = None) -> xr.Dataset:
        """Data sets from the posterior, as `Model.simulate`."""
        chosen, (rates, place) = settings(draws, 1, 1, self.seed if seed is None else seed), self._record.draws.flat
        self._warn_if_unconverged()
        kept = np.linspace(0, len(place) - 1, chosen.draws).astype(int)
        return simulate(self._record.spec, rates[kept], place[kept], chosen.generators(4, 1)[0])

    def plot(self, kind: str = "tree") -> "Figure":
        """A figure: "tree" (ancestral pies, mirrored for two traits) or "rates"."""
        from phylocause.markov.figures import FIT_FIGURES

        return self._figure(FIT_FIGURES, kind)

    def _paragraphs(self) -> list[str]:
        record = self._record
        return sentences.paragraphs(record.spec, sentences.fit_findings(record), sentences.fit_texts(record))

    def _page(self, *, brief: bool) -> Page:
        record = self._record
        if brief:
            return page.brief_page(record.spec, sentences.fit_findings(record), sentences.fit_texts(record))
        return page.fit_page(record, self.versions)

    def _store(self) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
        record = self._record
        self._paragraphs(), record.information_gain
        facts, draws = store_record(record)
        return arrays.store_inputs(record.spec, record.settings) | facts, {"draws": draws}

    @classmethod
    def _restore(cls, facts: Mapping[str, Any], groups: xr.DataTree) -> Self:
        spec = specify_markov(*arrays.restore_inputs(facts))
        return cls(restore_record(spec, Settings(**facts["settings"]), facts, groups["draws"]), facts["versions"])


def store_record(record: MarkovRecord) -> tuple[dict[str, Any], xr.Dataset]:
    facts = arrays.store_diagnostics(record.diagnostics) | {"thinning": record.draws.thinning, "known": record.known}
    return facts, xr.Dataset({name: (dims, getattr(record.draws, name)) for name, dims in _ARRAYS.items()})


def restore_record(spec: MarkovSpec, chosen: Settings, facts: Mapping[str, Any], saved: Any) -> MarkovRecord:
    draws = MarkovDraws(spec, **{name: saved[name].values for name in _ARRAYS}, thinning=facts["thinning"])
    return MarkovRecord(draws, arrays.restore_diagnostics(facts), chosen, facts["known"])
