"""How clusters and distance correlations change with the characters, the filter's limits and the linkage."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from phylocause.data.characters.distances import by_taxon
from phylocause.graphs.errors import InputError, check_count
from phylocause.graphs.files import Savable
from phylocause.inference.batch import run_all
from phylocause.models.characters.partitions import INPUTS, LINKAGES
from phylocause.models.characters.pipeline import RESAMPLING, Clustering, Spec, batches, by_name, prepare
from phylocause.models.characters.scaling import correlation_p, row_correlations

ALONE, REMOVED = 0, -1
_STEPS = (-0.2, -0.1, 0.1, 0.2)
_NO_LIMIT = {"taxon_limit": 1.0, "character_limit": 1.0, "entropy_limit": 0.0, "relevance": 0.0}
_KINDS = ("limits", "linkages", "resamples")


@dataclass(frozen=True, eq=False)
class Stability(Savable):
    """Each variant is cut into as many clusters as the original.

    Attributes:
        placements: Taxon by variant: the original cluster that is most like the taxon's new companions (by Jaccard's
            index, leaving the taxon itself out); 0 if it has none, and -1 if the filter removed it.
        together: The share of resamples in which two taxa are in one cluster.
        skipped: The variants that could not be run, and why.
    """

    labels: pd.Series
    placements: pd.DataFrame
    together: pd.DataFrame
    skipped: dict[str, str]

    @property
    def table(self) -> pd.DataFrame:
        """The share of each kind of variant in which a taxon keeps its place, and where else it most often goes."""
        home = self.labels.where(self.labels.duplicated(keep=False), ALONE)
        is_present, stays = self.placements != REMOVED, self.placements.eq(home, axis=0)
        shares = {kind: stays[kind].sum(axis=1) / is_present[kind].sum(axis=1) for kind in _KINDS if kind in stays}
        moves = (row[moved] for row, moved in zip(self.placements.values, (is_present & ~stays).values, strict=True))
        usual = [int(np.bincount(own).argmax()) if len(own) else None for own in moves]
        names = ["" if place is None else "alone" if place == ALONE else f"cluster {place}" for place in usual]
        return pd.DataFrame({"cluster": self.labels} | shares).assign(otherwise=names)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.2f}".format)


def matched(original: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Each taxon's place, as in `Stability.placements`."""
    own = np.eye(original.max() + 1)[original]
    overlap = (np.eye(new.max() + 1)[new].T @ own)[new] - own
    companions = overlap.sum(axis=1, keepdims=True)
    jaccard = overlap / np.maximum(companions + own.sum(axis=0) - own - overlap, 1)
    return np.where(companions[:, 0] > 0, (jaccard + 1e-9 * own).argmax(axis=1) + 1, ALONE)


def _variants(spec: Spec) -> dict[tuple[str, str], Spec]:
    found = {}
    for name, unlimited in _NO_LIMIT.items():
        centre = unlimited if (given := getattr(spec.limits, name)) is None else given
        for value in (round(centre + step, 6) for step in _STEPS):
            if 0 <= value <= max(centre, 1):
                found["limits", f"{name}={value:g}"] = replace(spec, limits=replace(spec.limits, **{name: value}))
    for method in (*LINKAGES[:4], "pam"):
        for on in INPUTS:
            if (recipe := replace(spec.recipe, method=method, on=on)) != spec.recipe:
                found["linkages", f"{method} on {on}"] = replace(spec, recipe=recipe)
    return found


def _under(record: Clustering, spec: Spec) -> np.ndarray | str:
    try:
        used, distances, _ = prepare(replace(spec, recipe=replace(spec.recipe, k=record.k)))
    except InputError as error:
        return str(error)
    if spec.limits != record.spec.limits and (used.taxa, used.columns) == (record.used.taxa, record.used.columns):
        return "It keeps the same taxa and characters."
    labels = spec.recipe.partitions(distances, np.array([record.k]), by_name(used.taxa))[0]
    rows = pd.Index(used.taxa).get_indexer(record.used.taxa)
    places = np.full(len(rows), REMOVED)
    places[rows >= 0] = matched(record.labels[rows >= 0], labels[rows[rows >= 0]])
    return places


def _relabel(record: Clustering, rng: np.random.Generator) -> np.ndarray:
    return record.spec.recipe.partitions(record.resampled(rng), np.array([record.k]), record.order)[0]


def stability(record: Clustering, resamples: int, cores: int | None) -> Stability:
    check_count("resamples", resamples, 1)
    variants, taxa = _variants(record.spec), pd.Index(record.used.taxa, name="taxon")
    answers = run_all(partial(_under, record), list(variants.values()), cores=cores, in_threads=True)
    places = {key: own for key, own in zip(variants, answers, strict=True) if not isinstance(own, str)}
    skipped = {key[1]: own for key, own in zip(variants, answers, strict=True) if isinstance(own, str)}
    generators = record.settings.generators(RESAMPLING, resamples)
    together = np.zeros(record.distances.shape)
    for number, labels in enumerate(run_all(partial(_relabel, record), generators, cores=cores, in_threads=True), 1):
        places["resamples", str(number)] = matched(record.labels, labels)
        together += labels[:, None] == labels
    placements = pd.DataFrame(places, taxa).rename_axis(columns=["kind", "variant"])
    return Stability(
        pd.Series(record.labels + 1, taxa), placements, by_taxon(together / resamples, list(taxa)), skipped
    )


def correlations(record: Clustering, resamples: int, cores: int | None) -> pd.DataFrame:
    from scipy.special import stdtrit

    check_count("resamples", resamples, 2)
    n, observed = len(record.labels), row_correlations(record.distances)
    critical = (1 + (n - 2) / stdtrit(n - 2, 0.975) ** 2) ** -0.5

    def tally(generators: list[np.random.Generator]) -> np.ndarray:
        sums = np.zeros((4, len(observed)))
        for rng in generators:
            r = np.nan_to_num(row_correlations(record.resampled(rng)))
            sums += [r, r**2, r * observed > 0, r * np.sign(observed) > critical]
        return sums

    tasks = list(batches(record.settings.generators(RESAMPLING, resamples), -(-resamples // 4)))
    mean, square, same_sign, significant = np.sum(run_all(tally, tasks, cores=cores, in_threads=True), 0) / resamples
    pairs, taxa = np.triu_indices(n, 1), pd.Index(record.used.taxa)
    table = {
        "distance": record.distances[pairs],
        "shared": record.shared[pairs],
        "correlation": observed,
        "sd": np.sqrt(np.maximum(square - mean**2, 0) * resamples / (resamples - 1)),
        "same_sign": same_sign,
        "p_not_valid": correlation_p(observed, n),
        "bdist_bootstrap": significant,
    }
    return pd.DataFrame(table, pd.MultiIndex([taxa, taxa], pairs, names=["first", "second"]))
