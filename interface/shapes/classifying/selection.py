"""Which landmarks a classifier needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from phylocause.data.shapes.alignment import Shapes, as_shapes
from phylocause.graphs.errors import check_count
from phylocause.inference.settings import Settings
from phylocause.models.classify.baselines import seeded_clone
from phylocause.models.shapes.classifying.estimators import Aligner, Panel, pipeline, read_panel
from phylocause.models.shapes.classifying.genetic import LandmarkSelector
from phylocause.progress import progress_bars
from phylocause.shapes.analysis import Analysis, Figures, Seed, Tables
from phylocause.shapes.classifying.panel import Labelled, fold_settings, score_table

_REPEATS = 5


@dataclass(frozen=True, eq=False)
class SelectionRecord:
    shapes: Shapes
    settings: Settings
    runs: pd.DataFrame
    table: pd.DataFrame


class Selection(Analysis):
    """`runs` marks the points that each of five searches chose. `table` has held-out scores, with the search nested."""

    title = "Selection of landmarks"

    @property
    def points(self) -> list[int]:
        """The first search's choice, numbered from 1."""
        return self.runs.index[self.runs.iloc[:, 0]].tolist()

    def _sentences(self) -> list[str]:
        counts, accuracy = self.runs.sum(), self.table["accuracy"]
        return [
            f"Searches kept {counts.min()} to {counts.max()} of {len(self.runs)} points, and all kept the same "
            f"{self.runs.all(axis=1).sum()}. With the search repeated inside each fold, {accuracy.iloc[1]:.1%} of "
            f"held-out specimens are right, against {accuracy.iloc[0]:.1%} with every point. Very different sets often "
            "do equally well."
        ]

    def _tables(self) -> Tables:
        return {"scores": (self.table, "Scores on held-out specimens."), "points": (self.runs, "Each search's choice.")}

    def _figures(self) -> Figures:
        return {"points": ("classes.selection_figure", "The consensus. Larger points were chosen more often.")}


def select_landmarks(
    shapes: Any,
    group: str,
    *,
    classifier: Panel = "bayesian",
    population: int = 24,
    generations: int = 20,
    cores: int | None = None,
    seed: Seed = None,
    progress: bool | None = None,
) -> Selection:
    """Choose landmarks by a genetic algorithm, and score the whole procedure on specimens that it never saw.

    Each search breeds a `population` of sets of points for so many `generations`. `classifier` scores the result, and
    is one of the panel of `classify`. `cores`, `seed` and `progress` are as in `Model.fit`.
    """
    check_count("population", population, 2)
    check_count("generations", generations, 2)
    shapes, chosen, [(name, estimator), *_] = (
        as_shapes(shapes),
        fold_settings(cores, seed),
        read_panel(classifier).items(),
    )
    known, whole = Labelled.of(shapes, group), pipeline(shapes, name, estimator)
    selector = LandmarkSelector(population, generations, sliding=shapes.recipe.sliding, reflect=shapes.recipe.reflect)
    nested = make_pipeline(selector, Aligner(whole[0].pcs), estimator)
    results, runs = {}, {}
    with progress_bars(progress, "") as show:
        for name, steps in {"all points": whole, "chosen points": nested}.items():
            results[name] = known.validate(steps, chosen)
            show("Validating", len(results), 2)
        for number in range(_REPEATS):
            search = seeded_clone(selector, chosen.seed + number).fit(known.points, known.codes)
            runs[f"search {number + 1}"] = search.chosen_
            show("Searching", len(runs), _REPEATS)
    index = pd.Index(np.arange(len(shapes.consensus)) + 1, name="point")
    return Selection(
        SelectionRecord(shapes, chosen, pd.DataFrame(runs, index), score_table(results).rename_axis("points"))
    )
