"""A causal graph with a shape, on a sample of trees."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.study import Study
from phylocause.inference.settings import Settings
from phylocause.models.labels import grouped
from phylocause.models.shapes.causal.results import LEVEL
from phylocause.models.trees import rules
from phylocause.models.trees.clades import CladeKeys, pooled_events
from phylocause.models.trees.each import thinning_notes
from phylocause.report.page import Callout
from phylocause.shapes.analysis import Figures, Tables
from phylocause.shapes.bayesian import posterior_tree
from phylocause.shapes.node import ShapeFit, ShapeModel
from phylocause.trees.fit import PooledRecord
from phylocause.trees.model import PooledModel, fit_each_tree
from phylocause.wording import interval, joined


class PooledShapeModel(PooledModel, ShapeModel):
    """What `pc.Model` gives for a graph that names a shape, and a study of several trees."""

    def fit(self, **sampling: Any) -> Any:
        """The keywords are those of `Model.fit`, for each tree: by default 2 `chains` of 500 `draws`."""
        return PooledShapeFit(fit_each_tree(self.study, ShapeModel.fit, self.models, **sampling)._record)


class PooledShapeFit(ShapeFit):
    """The equal mixture of each tree's posterior. `fits` has each tree's own, by its place in `study.trees`."""

    @cached_property
    def model(self) -> Any:
        model = PooledShapeModel.__new__(PooledShapeModel)
        model._hold(self._record.study, {number: fit.model for number, fit in self.fits.items()})
        return model

    @property
    def notes(self) -> list[str]:
        return [*thinning_notes(self.study), *dict.fromkeys(note for fit in self.fits.values() for note in fit.notes)]

    @cached_property
    def idata(self) -> Any:
        """Every tree's chains side by side."""
        return posterior_tree(*grouped(self._main.draws))

    def _stacked(self, table: str, events: bool) -> pd.DataFrame:
        return rules.stacked({number: getattr(fit._findings(events), table) for number, fit in self.fits.items()})

    def by_tree(self, events: bool = True) -> pd.DataFrame:
        """Each tree's own effects."""
        return self._flagged(self._stacked("effects", events))

    @cached_property
    def _main(self) -> Any:
        return self._pool(True)

    def _findings(self, events: bool) -> Any:
        return self._main if events else self._pool(False)

    def _pool(self, events: bool) -> Any:
        each = [fit._findings(events) for fit in self.fits.values()]
        draws = {key: np.concatenate([own.draws[key] for own in each]) for key in each[0].draws}
        table, parameters = self._stacked("effects", events), self._stacked("parameters", events)
        effects = rules.pooled_table(table, {name: draws[f"effect[{name}]"] for name in each[0].effects.index})
        effects["log_bf_is_bound"] = effects["log_bf_is_bound"] > 0
        tails = (effects if events else self._main.effects)["p_zero"]
        verdicts = rules.by_row(table)["verdict"].agg(list)
        effects["verdict"] = [rules.pooled_verdict(verdicts[name], tails[name] < LEVEL) for name in effects.index]
        worst = rules.by_row(parameters).agg({"r_hat": "max", "ess_bulk": "min", "ess_tail": "min"})
        return dataclasses.replace(
            each[0],
            effects=effects,
            vectors={name: np.mean([own.vectors[name] for own in each], axis=0) for name in each[0].vectors},
            parameters=rules.pooled_table(parameters, draws).assign(**worst),
            draws=draws,
        )

    @cached_property
    def _event_table(self) -> pd.DataFrame:
        """Without the shapes' jumps, as lengths have no side of the branch to be averaged on."""
        lengths = [f"jump[{node.name}]" for node in self.model._spec.nodes if node.means and node.jumps]
        tables = {number: fit._event_table.drop(columns=lengths) for number, fit in self.fits.items()}
        return pooled_events(tables, CladeKeys(self.study.species), joins_root=True)

    def _callouts(self) -> list[Callout]:
        each, callouts = self._stacked("effects", True), []
        for name, own in rules.by_row(each):
            row = self._main.effects.loc[name]
            votes = joined(f"{verdict} on {count}" for verdict, count in own["verdict"].value_counts().items())
            detail = f"Of {len(own)} trees, it is {votes}. The effect is {interval(row)} for a unit of the cause."
            if agreeing := [tree for (tree, _), verdict in own["verdict"].items() if verdict == row["verdict"]]:
                tree = agreeing[0]
                detail += f" On tree {tree + 1}: {self.fits[tree]._reason(name, own.loc[tree, name])}"
            callouts.append(Callout(row["verdict"], f"{name}: {row['verdict']}.", detail))
        return callouts

    def _closing(self) -> str:
        chosen = self.settings
        return (
            f"Each of {len(self.fits)} trees had {chosen.chains} chains of {chosen.draws:,} draws, with seed "
            f"{chosen.seed}, and they were pooled at equal weights. Intervals are 95% equal-tailed."
        )

    def _tables(self) -> Tables:
        return super()._tables() | {"by_tree": (self._stacked("effects", True), "Each tree's own effects.")}

    def _figures(self) -> Figures:
        figures = super()._figures()
        return figures | {"events": (figures["events"][0], f"On the first tree. {figures['events'][1]}")}

    def _drawn(self) -> Any:
        """The first tree's record, with the pooled effects."""
        first = next(iter(self.fits.values()))._record
        outcome = dataclasses.replace(first.outcome, main=self._main, problems=self.problems)
        return dataclasses.replace(first, outcome=outcome)

    def _saved(self) -> Any:
        return self.study.to_json(), self.settings, [(number, fit._saved()) for number, fit in self.fits.items()]

    @classmethod
    def _record_of(cls, saved: tuple[Any, Settings, list[Any]]) -> Any:
        study, settings, each = saved
        fits = {number: ShapeFit(ShapeFit._record_of(own)) for number, own in each}
        return PooledRecord(Study.from_json(study), fits, settings)
