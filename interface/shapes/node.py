"""A causal graph with a shape among its outcomes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from phylocause.arrays import restore_inputs, store_inputs
from phylocause.data.study import Study
from phylocause.graphs import dags
from phylocause.graphs.errors import InputError, listing, warn
from phylocause.inference.settings import Settings, settings
from phylocause.model import Model
from phylocause.models.labels import grouped
from phylocause.models.shapes.causal.results import MOST_LOG_BF, Outcome, fit_shapes
from phylocause.models.shapes.causal.spec import ShapeSpec, specify_shapes
from phylocause.models.summaries import branch_table
from phylocause.models.verdicts import LIKELY, STRONG_LOG_BF, Verdict
from phylocause.progress import progress_bars
from phylocause.report.page import Block, Callout, Paragraph
from phylocause.report.parts import clade_text, sampling_sentence
from phylocause.shapes.analysis import Analysis, Figures, Tables
from phylocause.shapes.bayesian import posterior_tree
from phylocause.wording import branch_names, check_data, interval, number, outline

_OPTIONS = ("process", "events", "family", "reference")
_UNSUPPORTED = ("se", "latent", "timing", "rates", "root", "rate_classes", "histories", "trials", "offset", "order")


class ShapeModel(Model):
    """What `pc.Model` gives for a graph that names a shape. It takes `process`, `events`, `family` and `reference`."""

    _spec: Any

    def __init__(self, dag: str | nx.DiGraph, study: Study, *, priors: Any = None, **options: Any) -> None:
        graph = dags.dag(dag)
        if unknown := options.keys() - {*_OPTIONS, *_UNSUPPORTED}:
            raise TypeError(f"Model takes no keyword {listing(unknown)}")
        used = {name for name in _UNSUPPORTED if options.get(name) or any(own for _, own in graph.nodes(data=name))}
        used |= {"timing" for *_, timing in graph.edges(data="timing") if timing == "history"}
        if used := used - ({"timing"} if options.get("timing") == "present" else set()):
            raise InputError(f"A graph with a shape cannot use {listing(sorted(used))}. Remove that.")
        for option in _OPTIONS:
            value = options.get(option)
            if isinstance(value, Mapping):
                if absent := value.keys() - set(graph):
                    raise InputError(f"`{option}` names {listing(absent)}, but the graph has {listing(graph, 12)}.")
                nx.set_node_attributes(graph, dict(value), option)
            elif value is not None:
                if option == "reference":
                    raise InputError(f"Say which trait `reference` is for, as in reference={{'trait': {value!r}}}.")
                for attributes in graph.nodes.values():
                    attributes.setdefault(option, value)
        self._spec = specify_shapes(graph, study, priors)
        for note in self._spec.notes:
            warn(note)

    @cached_property
    def pymc(self) -> Any:
        """The same model in PyMC, with effects and covariances integrated out."""
        from phylocause.models.shapes.causal.pymc_model import build_pymc

        return build_pymc(self._spec)

    def fit(self, *, progress: bool | None = None, **sampling: Any) -> "ShapeFit":
        """The keywords are those of `Model.fit`. By default `max_thinning` is 256, falling to 16 for large studies."""
        chosen = settings(**sampling)
        with progress_bars(progress, "run_shape_chain") as show:
            fit = ShapeFit(NodeRecord(self._spec, chosen, fit_shapes(self._spec, chosen, show)))
        fit._warn_if_unconverged()
        return fit

    def simulate(self, *_: Any, **__: Any) -> Any:
        raise InputError("A shape's covariance is integrated out of this model. To simulate, use pc.shapes.simulate.")

    def __repr__(self) -> str:
        spec = self._spec
        traits = [
            f"{node.name}: {f'a vector of {node.response.dimension} dimensions' if node.means else 'continuous'}, "
            f"{node.process.title}{', jumping at events' * node.jumps}"
            for node in spec.nodes
        ]
        priors = [f"{parameter.key} ~ {parameter.prior}" for parameter in spec.parameters]
        for name, (node, j) in spec.arrows.items():
            sd = node.prior_sds[j] * node.response.scale / node.predictors[j].scale
            priors.append(
                f"effect[{name}] ~ Normal(0, {'effect_scale**2 * covariance' if node.means else f'{sd:.4g}'})"
            )
        sections = {"Arrows": list(spec.arrows), "Traits": traits, "Priors": priors, "Assumed": spec.notes}
        return outline(f"Model of {len(spec.layout.tips):,} species, not yet fitted", sections)


@dataclass(frozen=True, eq=False)
class NodeRecord:
    spec: ShapeSpec
    settings: Settings
    outcome: Outcome

    @property
    def problems(self) -> list[str]:
        return self.outcome.problems

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.spec.study.notes, *self.spec.notes)


class ShapeFit(Analysis):
    """The fit of a graph with a shape. Wherever a method takes `events`, False gives the ordinary analysis."""

    title = "A causal graph with a shape"

    @cached_property
    def model(self) -> Any:
        return ShapeModel._of(self.spec)

    @cached_property
    def idata(self) -> Any:
        return posterior_tree(*grouped(self.outcome.main.draws))

    def _findings(self, events: bool) -> Any:
        return self.outcome.main if events else self.outcome.ordinary

    def effects(self, events: bool = True) -> pd.DataFrame:
        """A row for each arrow, laid out as for any fit.

        An effect on a shape is a length: the Procrustes distance for a unit of the cause. It cannot be negative, so
        see `p_zero`: below 0.05, the 95% region of the effect's vector excludes zero. `log_bf` stops at a bound of 5.
        """
        return self._flagged(self._findings(events).effects)

    def vectors(self, events: bool = True) -> dict[str, np.ndarray]:
        """The posterior mean of each effect on a shape, as [point, axis]."""
        return dict(self._findings(events).vectors)

    def parameters(self, events: bool = True) -> pd.DataFrame:
        return self._flagged(self._findings(events).parameters)

    def events(self) -> pd.DataFrame:
        """A row for each branch, most probable first. A shape's jump is a Procrustes distance."""
        return self._flagged(self._event_table)

    @cached_property
    def _event_table(self) -> pd.DataFrame:
        return branch_table(self.spec.layout, self.outcome.probability, **self.outcome.jumps)

    def _callouts(self) -> list[Callout]:
        rows = self.outcome.main.effects.iterrows()
        return [Callout(row["verdict"], f"{name}: {row['verdict']}.", self._reason(name, row)) for name, row in rows]

    def _reason(self, name: str, row: pd.Series) -> str:
        (reason, branches), layout = self.outcome.reasons[name], self.spec.layout
        where = branch_names(layout, branches)
        size = (
            f"It moves the shape by a distance of {interval(row)}"
            if name in self.vectors()
            else f"The slope is {interval(row)}"
        )
        bound = f"at least {MOST_LOG_BF:g}" if row["log_bf_is_bound"] else f"{row['log_bf']:z.1f}"
        facts = f"{size} for a unit of the cause, with a log Bayes factor of {bound}."
        if row["verdict"] == Verdict.REPLICATED:
            return (
                f"{facts} It holds with events allowed, over about {row['replicates']:.0f} independent changes. That "
                "proves neither the arrow's direction nor freedom from confounding."
                + " The evidence is weak."
                * bool(row["log_bf"] < STRONG_LOG_BF)
            )
        if row["verdict"] == Verdict.SINGULAR:
            why = f"about {number(row['replicates'])} change(s), chiefly" if reason == "few changes" else "an event"
            return (
                f"The ordinary analysis finds an effect, but it rests on {why} on {where}. The data cannot tell a "
                f"cause from an accident, and the effect may still be real.{check_data(layout, branches)}"
            )
        if row["verdict"] == Verdict.UNSUPPORTED:
            why = {
                "one branch": f"The effect does not hold without {where}.",
                "few changes": "The cause changed too seldom.",
            }.get(reason, "Zero is among the credible effects.")
            against = "favour no effect" if row["log_bf"] < -STRONG_LOG_BF else "do not show that there is no effect"
            return f"{why} The data {against} (log Bayes factor {bound})."
        return f"{facts} Without events, there is no verdict." if self.converged else "There is no verdict."

    def _closing(self) -> str:
        likely = np.flatnonzero(self.outcome.probability > LIKELY).tolist()
        found = (
            f"Events more likely than not: {len(likely) or 'none'}"
            + f", such as on {branch_names(self.spec.layout, likely[:3])}" * bool(likely)
        )
        return f"{found}. " * bool(self.spec.shared) + sampling_sentence(self.settings, self.outcome.main.thinning)

    def _sentences(self) -> list[str]:
        return [*(f"{own.headline} {own.detail}" for own in self._callouts()), self._closing()]

    def _opening(self) -> list[Block]:
        return [*self._callouts(), Paragraph(self._closing())]

    def _tables(self) -> Tables:
        events = self._event_table[self._event_table["probability"] >= 0.05]
        caption = "An effect on a shape is a length. With p_zero under 0.05, its vector's 95% region excludes zero."
        return {
            "effects": (self._findings(True).effects, caption),
            "ordinary_effects": (self._findings(False).effects, "The same without events."),
            "events": (events.assign(clade=events["clade"].map(clade_text)), "Events of probability 0.05 or more."),
            "parameters": (self._findings(True).parameters, "Every parameter, with its diagnostics."),
        }

    def _figures(self) -> Figures:
        grids = {"grids": ("forms.effect_grids", "Each effect's change of shape over its cause's range.")}
        figures = {
            "events": ("trends.tree_figure", "Likely events, each cause, and the shape's score along its effect.")
        }
        return figures | (grids if any(own.ndim == 2 for own in self.vectors().values()) else {})

    def _saved(self) -> Any:
        return store_inputs(self.spec, self.settings), self.outcome, self.spec.notes

    @classmethod
    def _record_of(cls, saved: Any) -> NodeRecord:
        facts, outcome, notes = saved
        spec = ShapeSpec(**vars(specify_shapes(*restore_inputs(facts))) | {"notes": notes})
        return NodeRecord(spec, Settings(**facts["settings"]), outcome)
