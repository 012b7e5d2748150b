"""Whether taxa are more clustered than characters that evolved along one tree."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from phylocause.data.characters.distances import compare
from phylocause.data.characters.filters import Limits
from phylocause.data.characters.matrix import CHANGED_AFTER_FILTER
from phylocause.data.names import near_misses
from phylocause.graphs.errors import InputError, check_count, listing
from phylocause.graphs.tree import Tree
from phylocause.inference.batch import run_all
from phylocause.inference.settings import Progress
from phylocause.models.characters.likelihood import class_rates
from phylocause.models.characters.partitions import Recipe, paper_p_values
from phylocause.models.characters.pipeline import NULL, Clustering, batches, divide
from phylocause.models.characters.reference import Reference, fit_reference, in_matrix_names, with_informative_rates
from phylocause.models.classical.hopkins import hopkins

_HOPKINS_DRAWS = 2
# Cells in all the simulations, below which starting processes would cost more than it saves.
_WORTH_PROCESSES = 100_000_000


@dataclass(frozen=True, eq=False)
class Null:
    tree: Tree  # with lengths in changes for each character
    basis: str
    shape: float
    widths: np.ndarray  # [simulation, k]
    hopkins: np.ndarray
    paper_p: np.ndarray  # the smallest among each simulation's clusters
    failed: int  # simulations in which the filter left nothing that varies


@dataclass(frozen=True, eq=False)
class Simulator:
    """Taxa and characters that fail on their missing cells would fail in every simulation, and are left out."""

    reference: Reference
    cells: np.ndarray
    rows: np.ndarray  # of the tree's tips
    classes: np.ndarray  # [character, class], cumulative

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Each character's rate is drawn given its own data."""
        own, cells = self.reference, self.cells.copy()
        rates = class_rates(own.shape)[(rng.random((len(self.classes), 1)) > self.classes[:, :-1]).sum(axis=1)]
        cells[:, own.columns] = own.data.simulate(own.lengths, rates, rng).T[np.argsort(self.rows)]
        return cells


def simulator(record: Clustering, tree: Tree | None, estimate_lengths: bool) -> Simulator:
    whole, limits = record.spec.matrix, record.spec.limits
    rows = limits.rows(whole.cells)
    matrix = whole.take(rows, np.flatnonzero(limits.well_scored(whole.cells[rows])))
    if tree is not None:
        tree = in_matrix_names(tree, whole.taxa)
        if absent := sorted(set(matrix.taxa) - set(tree.tips)):
            hint = near_misses(absent, sorted(set(tree.tips) - set(whole.taxa))).partition(" Correct")[0]
            raise InputError(
                f"The tree has no tip for {listing(absent)}.{hint} The test needs every clustered taxon: add them, "
                "leave them out with matrix.subset(without=...) (--without), or give no tree."
            )
        tree = tree.prune(matrix.taxa)
    reference = fit_reference(matrix, tree, estimate_lengths)
    if reference.basis == "given":
        if CHANGED_AFTER_FILTER in whole.notes:
            raise InputError(f"{CHANGED_AFTER_FILTER} It would reject far too often. Filter the matrix last.")
        reference = with_informative_rates(reference)
    classes = reference.data.evaluate(reference.lengths, reference.shape).classes.cumsum(axis=1)
    return Simulator(reference, matrix.cells, matrix.find_taxa(reference.data.layout.tips), classes)


def _rerun(
    source: Simulator, limits: Limits, recipe: Recipe, order: np.ndarray, generators: list[np.random.Generator]
) -> list[list[float]]:
    found = []
    for rng in generators:
        cells = source.draw(rng)
        cells = cells.compress(limits.varied(cells), axis=1)
        if cells.size and (distances := recipe.rounded(compare(cells)[0])).any():
            labels, widths = divide(distances, recipe, order)
            tendency = hopkins(1 - distances, draws=_HOPKINS_DRAWS, seed=rng).mean()
            found.append([tendency, np.fmin.reduce(paper_p_values(distances, labels), initial=1.0), *widths])
    return found


def simulate_null(
    record: Clustering, tree: Tree | None, estimate_lengths: bool, count: int, cores: int | None, progress: Progress
) -> Null:
    check_count("simulations", count, 19)
    source, spec = simulator(record, tree, estimate_lengths), record.spec
    is_light = count * source.cells.size < _WORTH_PROCESSES and spec.recipe.method not in ("pam", "kmeans")
    work = partial(_rerun, source, spec.limits, spec.recipe, record.order)
    tasks = list(batches(record.settings.generators(NULL, count)))
    answers = run_all(work, tasks, cores=1 if is_light else cores, progress=progress, stage="Simulating")
    found, own = np.array([row for rows in answers for row in rows]), source.reference
    if 2 * len(found) < count:
        raise InputError("In most simulations no character passes entropy_limit, so there is no test. Lower it.")
    return Null(own.tree, own.basis, own.shape, found[:, 2:], found[:, 0], found[:, 1], count - len(found))
