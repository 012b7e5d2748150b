"""The test of correlation between two discrete traits."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import networkx as nx
import pandas as pd
import xarray as xr

from phylocause import arrays
from phylocause.data.study import Study
from phylocause.graphs.errors import InputError, listing
from phylocause.inference.evidence import Estimate
from phylocause.inference.settings import Settings, settings
from phylocause.markov import page, sentences
from phylocause.markov.fit import DiscreteResult, MarkovFit, restore_record, store_record
from phylocause.model import Model
from phylocause.models.markov.results.correlation import CorrelationRecord, weigh_models
from phylocause.models.markov.results.record import fit_markov
from phylocause.models.markov.sampler.evidence import Evidence
from phylocause.models.markov.spec import MarkovSpec, pair_specs
from phylocause.models.summaries import branch_table
from phylocause.models.trees.each import is_sample, on_each_tree
from phylocause.progress import progress_bars
from phylocause.report.page import Page
from phylocause.trees.model import fit_each_tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ARRAYS = {"places": ("node",), "rates": ("kept", "side", "rate"), "place": ("kept",)}


class CorrelationTest(DiscreteResult[CorrelationRecord]):
    """The result of `pc.correlation_test`.

    Ancestors, changes and events are averaged over the models. `dag`, `pymc`, `idata` and `rates()` are those of the
    mutual model, which holds the others as special cases; `models` has them all.
    """

    kind = "correlation"

    @property
    def log_bf(self) -> float:
        """The natural log of the Bayes factor for dependence, with a singular event allowed on both sides."""
        return self._record.log_bf.value

    @property
    def log_bf_se(self) -> float:
        return self._record.log_bf.error

    @property
    def verdict(self) -> str:
        return self._record.judgement.verdict.value

    @property
    def pagel_p(self) -> float:
        """Of Pagel's likelihood-ratio test: the mutual model against independence."""
        return self._record.p_value

    @property
    def table(self) -> pd.DataFrame:
        """Each model's `log_evidence` with its `se`, and its probability before (`prior`) and after (`weight`)."""
        return self._flagged(self._record.table)

    @property
    def pagel_table(self) -> pd.DataFrame:
        """Each model by maximum likelihood, with its test against independence."""
        return self._record.classical.copy()

    @cached_property
    def models(self) -> dict[str, Model]:
        """By their names in `table`, each with its `dag` and `pymc`. One with an event has it at even odds."""
        found: dict[str, Model] = {}
        for name, spec in self._record.specs.items():
            found |= {name: Model._of(spec.without_events()), f"{name} + event": Model._of(spec)}
        return found

    @cached_property
    def _mutual(self) -> MarkovFit:
        return MarkovFit(fit_markov(self._record.spec, self._record.settings, lambda *_: None))

    @property
    def idata(self) -> xr.DataTree:
        """Chains of the mutual model, which run on first use."""
        self._mutual._warn_if_unconverged()
        return self._mutual.idata

    def events(self, model: str | None = None) -> pd.DataFrame:
        """Where the event fell, most probable branch first: over all models, or in one, such as "independent"."""
        if model is not None and model not in self._record.specs:
            raise InputError(f"There is no model '{model}'. Choose from {listing(self._record.specs)}.")
        return self._flagged(branch_table(self._record.spec.layout, self._record.events_in(model)))

    def sensitivity(self) -> pd.DataFrame:
        """`log_bf` as fitted, and with the default prior on rates moved or stretched. It runs on first use."""
        rows = {"as fitted": self._record.log_bf} | self._record.sensitivity
        table = pd.DataFrame(map(dataclasses.astuple, rows.values()), list(rows), ["log_bf", "log_bf_se"])
        return self._flagged(table.rename_axis("prior"))

    def plot(self, kind: str = "tree") -> "Figure":
        """A figure: "tree" (mirrored, with ancestral pies), "rates" or "weights"."""
        from phylocause.markov.figures import TEST_FIGURES

        return self._figure(TEST_FIGURES, kind)

    def _paragraphs(self) -> list[str]:
        record = self._record
        return sentences.paragraphs(record.spec, [sentences.test_finding(record)], sentences.test_texts(record))

    def _page(self, *, brief: bool) -> Page:
        record = self._record
        if brief:
            return page.brief_page(record.spec, [sentences.test_finding(record)], sentences.test_texts(record))
        return page.test_page(record, self.versions)

    def _store(self) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
        record, (mutual, draws) = self._record, store_record(self._mutual._record)
        self._paragraphs()  # runs whatever is to be remembered
        evidences = list(record.evidences.values())
        facts = arrays.store_inputs(record.specs["independent"], record.settings) | {
            "estimates": [list(map(dataclasses.astuple, (e.plain, e.singular, e.overall))) for e in evidences],
            "hidden": dataclasses.astuple(record.hidden),
            "classical": record.classical.to_dict("tight"),
            "known": record.known,
            "mutual": mutual,
        }
        groups = [xr.Dataset({name: (dims, getattr(e, name)) for name, dims in _ARRAYS.items()}) for e in evidences]
        return facts, {"draws": draws} | {f"model_{number}": group for number, group in enumerate(groups)}

    @classmethod
    def _restore(cls, facts: Mapping[str, Any], groups: xr.DataTree) -> Self:
        (graph, study, priors), chosen = arrays.restore_inputs(facts), Settings(**facts["settings"])
        (x, y), shared = graph, {key: prior for key, prior in priors.items() if key == "rate"}
        rates, root = (nx.get_node_attributes(graph, name) for name in ("rates", "root"))
        specs, evidences = pair_specs(study, x, y, shared, rates=rates, root=root), {}
        for number, (name, pairs) in enumerate(zip(specs, facts["estimates"], strict=True)):
            plain, singular, overall = (Estimate(*pair) for pair in pairs)
            saved: dict[str, Any] = {array: groups[f"model_{number}"][array].values for array in _ARRAYS}
            evidences[name] = Evidence(plain, singular, overall, **saved)
        classical = pd.DataFrame.from_dict(facts["classical"], "tight")
        record = CorrelationRecord(specs, evidences, Estimate(*facts["hidden"]), classical, chosen, facts["known"])
        test = cls(record, facts["versions"])
        test._mutual = MarkovFit(restore_record(record.spec, chosen, facts["mutual"], groups["draws"]))
        return test


def correlation_test(
    study: Study,
    x: str,
    y: str,
    *,
    rates: Any = None,
    root: Any = "equal",
    priors: Mapping[str, Any] | None = None,
    draws: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    seed: Any = None,
    progress: bool | None = None,
    max_thinning: int | None = None,
) -> CorrelationTest:
    """Do two discrete traits change together again and again, or did they coincide once (Uyeda et al. 2018, case III)?

    Pagel's dependent models are weighed against independence, with one singular event allowed on both sides.

    Args:
        rates: As in `pc.mk`: one structure for both traits, or a mapping with one for each.
        root: "equal", or a mapping from each trait to its state at the root.
        priors: One PyMC distribution for every rate, in the tree's time units, as {"rate": ...}.

    The other keywords are those of `Model.fit`. More `draws` give a smaller standard error.

    Example:
        >>> import phylocause as pc
        >>> study = pc.simulate.darwin(40, seed=1)  # two traits that arose together, once
        >>> test = pc.correlation_test(study, "x", "y", seed=1)
        >>> test.pagel_p < 0.05, test.verdict
        (True, 'singular')
    """
    sampling: dict[str, Any] = {
        "draws": draws,
        "chains": chains,
        "cores": cores,
        "seed": seed,
        "max_thinning": max_thinning,
    }

    def specify(own: Study, _: int = 0) -> dict[str, MarkovSpec]:
        nonlocal priors
        specs = pair_specs(own, x, y, priors, rates=rates, root=root)
        priors = priors and {"rate": specs["mutual"].given_priors["rate"]}  # as it was read, so it is compiled once
        return specs

    if not is_sample(study):
        return _weigh(specify(study), progress, **sampling)
    each = on_each_tree(study, specify)
    return fit_each_tree(study, _weigh, each, progress=progress, **sampling)


def _weigh(specs: Mapping[str, MarkovSpec], progress: bool | None, **sampling: Any) -> CorrelationTest:
    chosen = settings(**sampling)
    with progress_bars(progress, "fill_cuts") as show:
        test = CorrelationTest(weigh_models(specs, chosen, show))
    test._warn_if_unconverged()
    return test
