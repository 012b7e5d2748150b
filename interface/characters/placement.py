"""`pc.place_taxon` and its result."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from phylocause.characters import sentences
from phylocause.characters.base import MatrixResult
from phylocause.data.characters.filters import Limits
from phylocause.data.characters.matrix import CharacterMatrix, states_in
from phylocause.data.characters.reading import MatrixLike, read_characters
from phylocause.data.names import TipFinder, counted
from phylocause.graphs.errors import InputError, listing, suggestion, warn
from phylocause.graphs.tree import Tree
from phylocause.inference.settings import Settings, settings
from phylocause.models.characters.agreement import as_labels
from phylocause.models.characters.placement import PARAMETERS, Placed, Spec, group_branches, place
from phylocause.models.characters.reference import TreeLike, fit_reference, in_matrix_names, one_tree
from phylocause.progress import progress_bars
from phylocause.report.page import Page

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr
    from matplotlib.figure import Figure

type Clades = Mapping[str, str | Iterable[str]] | Iterable[str]

ELSEWHERE = "none of the groups"
_ARRAYS = ("weights", "given", "draws", "first_grid", "without")


def place_taxon(
    matrix: MatrixLike,
    taxon: str,
    tree: TreeLike | None = None,
    *,
    clades: Clades = (),
    clusters: Any = None,
    estimate_lengths: bool = False,
    taxon_limit: float | None = None,
    draws: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    seed: int | None = None,
    progress: bool | None = None,
) -> "Placement":
    """The probability that a taxon attaches to each branch of a tree of the others, under Lewis's Mk model.

    Args:
        tree: The reference tree or its file, from which the taxon is pruned. By default it is estimated.
        clades: Groups to sum over: from a name to tips that span a clade, or a list of the tree's node labels.
        clusters: More groups: the result of `pc.cluster_taxa`, or a mapping from taxon to cluster.
        estimate_lengths: Fit the tree's branch lengths to the characters, as is done when it has none.
        taxon_limit: Leave out of the reference any taxon with a larger share of missing cells.

    The other keywords are those of `Model.fit`. `draws` and `chains` only set the size of `.idata`.

    Example:
        >>> import phylocause as pc
        >>> tree = pc.Tree.from_newick("(((a:1,b:1):1,c:2):1,((d:1,e:1):1,f:2):1);")
        >>> matrix = pc.simulate.characters(tree, 300, changes=1, seed=1)
        >>> list(pc.place_taxon(matrix, "a", tree, seed=1).branches()["clade"].iloc[0])
        ['b']
    """
    matrix, chosen, notes = read_characters(matrix), settings(draws, chains, cores, seed), []
    if matrix.origin:
        matrix, limits = matrix.origin
        taxon_limit = limits.taxon_limit if taxon_limit is None else taxon_limit
        notes.append("Characters that the filter removed were put back, as the model expects all that vary.")
    if len(rows := matrix.find_taxa(taxon)) != 1:
        raise InputError(f"One taxon is placed at a time, not {len(rows)}. Call this once for each.")
    taxon = matrix.taxa[rows[0]]
    others = [matrix.taxa[row] for row in Limits(taxon_limit).rows(matrix.cells) if matrix.taxa[row] != taxon]
    if dropped := sorted(set(matrix.taxa) - {*others, taxon}):
        notes.append(f"The reference leaves out {listing(dropped)}, for their missing cells.")
    given = None if tree is None else in_matrix_names(one_tree(tree), matrix.taxa)
    others = others if given is None else _on_tree(others, given, taxon, notes)
    if len(others) < 3:
        tips = f" The tree has {listing(given.tips, 3)}, and the matrix {listing(matrix.taxa, 3)}." if given else ""
        raise InputError(f"Placing '{taxon}' needs at least 3 reference taxa, and there are {len(others)}.{tips}")
    reference = fit_reference(matrix.subset(taxa=others), given and given.prune(others), estimate_lengths)
    fitted = given.prune(others) if given and reference.basis == "given" else reference.tree
    if given is None:  # rooted only to be drawn, and to name each branch by its smaller side
        rooted = fitted.root_at_midpoint()
        fitted = Tree(rooted.parent, rooted.length, rooted.labels, rooted=False)
    groups = _groups(matrix, given, clades, clusters, others, notes)
    spec = Spec(matrix.subset(taxa=[*others, taxon]), taxon, fitted, reference.basis, groups, tuple(notes))
    if not spec.data.further.any():
        raise InputError(f"'{taxon}' is scored for no character that varies, so nothing can place it.")
    for note in notes:
        warn(note)
    with progress_bars(progress, "mk.sweep") as show:
        result = Placement(place(spec, reference, chosen, cores, show))
    result._warn_if_unconverged()
    return result


def _on_tree(others: list[str], tree: Tree, taxon: str, notes: list[str]) -> list[str]:
    tips = set(tree.tips) - {taxon}
    if absent := sorted(set(others) - tips):
        notes.append(f"The tree has no tip for {listing(absent)}, so the reference leaves them out.")
    if unscored := sorted(tips - set(others)):
        notes.append(f"The tree was pruned of {counted(len(unscored), 'tip')} with no row in use: {listing(unscored)}.")
    return [other for other in others if other in tips]


def _clade(tree: Tree, which: str | Iterable[str]) -> list[str]:
    """Tips are matched as loosely as taxa are."""
    if not isinstance(which, str):
        finder = TipFinder(tips := tree.tips)
        which = [tips[finder.find(name)] if finder.knows(name) else name for name in map(str, which)]
    return tree.clade(which).tips


def _groups(
    matrix: CharacterMatrix, tree: Tree | None, clades: Clades, clusters: Any, others: list[str], notes: list[str]
) -> dict[str, list[str]]:
    named = (
        clades
        if isinstance(clades, Mapping)
        else {
            own if isinstance(own, str) else " + ".join(own): own
            for own in ([clades] if isinstance(clades, str) else clades)
        }
    )
    if named and tree is None:
        raise InputError("Clades need a tree. Give one, or give groups of taxa as clusters={taxon: group}.")
    groups = {str(name): _clade(tree, which) for name, which in named.items()} if tree else {}
    if clusters is not None:
        labels = as_labels(clusters)
        for label, members in labels.groupby(labels).groups.items():
            name = label if isinstance(label, str) else f"cluster {label}"
            groups[name] = [matrix.taxa[row] for row in matrix.find_taxa(members)]
    groups = {name: sorted(set(members) & set(others)) for name, members in groups.items()}
    if empty := [name for name, members in groups.items() if not members]:
        notes.append(f"No reference taxon is in {listing(empty)}, so it is not among the groups.")
    return {name: members for name, members in groups.items() if members}


class Placement(MatrixResult[Placed]):
    """Where a taxon attaches, given the reference tree and the model."""

    kind = "placement"

    @property
    def taxon(self) -> str:
        return self._record.spec.taxon

    @property
    def tree(self) -> Tree:
        """The reference tree."""
        return self._record.spec.tree

    @property
    def notes(self) -> list[str]:
        return [*self._record.spec.matrix.notes, *self._record.spec.notes]

    @cached_property
    def pymc(self) -> "pm.Model":
        """The same posterior for `pm.sample`, with each branch's `probability` as a deterministic."""
        from phylocause.models.characters.pymc_model import build

        return build(self._record.spec)

    @cached_property
    def _branches(self) -> pd.DataFrame:
        spec = self._record.spec
        rows = np.unique(spec.layout.row[spec.nodes])
        probability, error = self._record.estimate(spec.layout.row == rows[:, None])
        table = pd.DataFrame({"clade": spec.layout.clades(rows), "probability": probability, "error": error}, rows)
        table = table.rename_axis("branch").sort_values("probability", ascending=False, kind="stable")
        return table.assign(in_95=table["probability"].cumsum() - table["probability"] < 0.95)

    def branches(self) -> pd.DataFrame:
        """A row for each branch, most probable first. The two at the root are one.

        `clade` is the tips below it, `error` the Monte Carlo error, and `in_95` marks the smallest 95% set.
        """
        return self._flagged(self._branches)

    @cached_property
    def _members(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        inside, stems = group_branches(self._record.spec)
        members = dict(zip(self._record.spec.groups, inside, strict=True)) | {ELSEWHERE: ~inside.any(axis=0)}
        return members, np.vstack([stems, np.zeros(stems.shape[1], bool)])

    @cached_property
    def _groups(self) -> pd.DataFrame:
        members, stems = self._members
        inside = np.array(list(members.values()))
        probability, error = self._record.estimate(inside)
        table = {"probability": probability, "error": error, "on_stem": self._record.estimate(stems)[0]}
        frame = pd.DataFrame(table | {"prior": inside @ self._record.spec.prior}, pd.Index(list(members), name="group"))
        frame["taxa"] = [*self._record.spec.groups.values(), []]
        return frame.sort_values("probability", ascending=False, kind="stable")

    def groups(self) -> pd.DataFrame:
        """The probability of the branches that lead only to each group's taxa.

        `on_stem` is the part of it in which the taxon is sister to the whole group, and not within it.
        """
        if not self._record.spec.groups:
            raise InputError("No groups were named. Place the taxon again with clades= or clusters=.")
        return self._flagged(self._groups)

    @property
    def _favourite(self) -> str | int:
        """The most probable group, if it is more likely than not; otherwise the most probable branch."""
        named = self._groups.drop(ELSEWHERE).query("probability > 0.5 and prior < 0.999999")
        return named.index[0] if len(named) else int(self._branches.index[0])

    def evidence(self, target: str | int | None = None) -> pd.DataFrame:
        """The characters that speak for a group (by name) or branch (by number), strongest first.

        `log_odds` is how far the target's log odds fall when that character is left out; a negative one speaks against
        it. By default the target is the most probable group, or failing that the most probable branch.
        """
        spec, members = self._record.spec, self._members[0]
        target = self._favourite if target is None else target
        if target not in members and target not in self._branches.index:
            raise InputError(
                f"There is no group or branch '{target}'.{suggestion(str(target), members)} Give a group's name, or a "
                "number from the index of branches()."
            )
        inside = members[target] if isinstance(target, str) else spec.layout.row == target
        if inside[spec.nodes].all() or not inside[spec.nodes].any():
            raise InputError(f"'{target}' holds every branch or none, so no character can speak for it.")
        cells, rows = spec.matrix.cells[spec.matrix.find_taxa(self.taxon)[0]], []
        for column, log_odds in zip(spec.columns, self._record.evidence(inside), strict=True):
            own = spec.matrix.columns[column]
            names = [f"{state} {label}".strip() for state, label in zip(own.states, own.state_labels, strict=True)]
            rows += [(own.name, own.label, " & ".join(states_in(cells[column], names)), log_odds)] * bool(cells[column])
        table = pd.DataFrame(rows, columns=["character", "label", "state", "log_odds"]).set_index("character")
        return self._flagged(table.sort_values("log_odds", ascending=False, kind="stable"))

    def plot(self, kind: str = "tree") -> "Figure":
        """The "tree", with each branch's probability; or the "evidence" of the characters."""
        from phylocause.characters.figures import PLACEMENT_FIGURES

        return self._plot(PLACEMENT_FIGURES, kind)

    @cached_property
    def idata(self) -> "xr.DataTree":
        """Draws resampled by importance, so values repeat. Judge them by `error`, and not by R-hat or ESS."""
        import xarray as xr

        draws, dims = self._record.draws, ("chain", "draw")
        posterior = {name: (dims, draws[..., place]) for place, name in enumerate(PARAMETERS)}
        posterior["branch"] = dims, self._record.spec.layout.row[draws[..., -1].astype(int)]
        counts = {name: np.arange(size) for name, size in zip(dims, draws.shape, strict=False)}
        return xr.DataTree.from_dict({"posterior": xr.Dataset(posterior, counts)})

    def _paragraphs(self) -> list[str]:
        return sentences.placement_paragraphs(self)

    def _page(self, *, brief: bool) -> Page:
        from phylocause.characters.page import placement_page

        return placement_page(self, brief)

    def _store(self) -> "tuple[dict[str, Any], dict[str, xr.Dataset]]":
        import xarray as xr

        spec, arrays = self._record.spec, {name: getattr(self._record, name) for name in _ARRAYS}
        facts = {name: getattr(spec, name) for name in ("taxon", "basis", "groups", "notes")}
        facts |= {"matrix": spec.matrix.to_dict(), "tree": spec.tree.to_dict(), "settings": vars(self._record.settings)}
        named = {name: ([f"{name}_{axis}" for axis in range(array.ndim)], array) for name, array in arrays.items()}
        return facts, {"arrays": xr.Dataset(named)}

    @classmethod
    def _restore(cls, facts: Mapping[str, Any], groups: "xr.DataTree") -> Self:
        matrix, tree = CharacterMatrix.from_dict(facts["matrix"]), Tree.from_dict(facts["tree"])
        spec = Spec(matrix, facts["taxon"], tree, facts["basis"], facts["groups"], tuple(facts["notes"]))
        arrays = (np.asarray(groups[f"arrays/{name}"]) for name in _ARRAYS)
        return cls(Placed(spec, Settings(**facts["settings"]), *arrays), facts["versions"])
