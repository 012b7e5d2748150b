"""Trees from files, and the choice of their root."""

from collections.abc import Sequence

from phylocause.data.files import FilePath, decode, file_name, read_bytes
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.regimes import RegimeMap
from phylocause.graphs.tree import Tree

Root = str | Sequence[str] | None
HOW_TO_ROOT = (
    'root="NAME" for an outgroup, root="midpoint", or root="as_written" to accept it (--root on the command line)'
)


def read_trees(path: FilePath) -> list[Tree]:
    """Every tree in a Newick, NEXUS or SIMMAP file, gzipped or not."""
    text = decode(read_bytes(path), file_name(path))
    try:
        return Tree.all_from_text(text)
    except InputError as error:
        raise InputError(f"Cannot read '{file_name(path)}'. {error}") from None


def with_root(trees: Sequence[Tree], root: Root) -> tuple[list[Tree], list[str]]:
    """The trees rooted as asked, and a note on whatever that assumed."""
    if root is None:
        return list(trees), _doubts_about_root(trees[0])
    if isinstance(root, str) and root.lower().replace("-", "_") == "as_written":
        return [tree.accept_root() for tree in trees], []
    if isinstance(root, str) and root.lower() == "midpoint":
        note = "The tree was rooted at its midpoint, which assumes that its lineages evolved at similar rates."
        return [tree.root_at_midpoint() for tree in trees], [note]
    outgroup = [root] if isinstance(root, str) else list(root)
    try:
        rooted = [tree.root_on(outgroup) for tree in trees]
    except InputError as error:
        raise InputError(f"Cannot root the tree. {error} Choose {HOW_TO_ROOT}.") from None
    return rooted, [f"The tree was rooted on the branch that parts {listing(outgroup)} from the other tips."]


def _doubts_about_root(tree: Tree) -> list[str]:
    if tree.rooted and tree.flag == "U":
        return [
            "The tree is flagged [&U], but all its tips are equally far from a two-way root, so that root was kept."
        ]
    if tree.flag == "" and tree.root_degree > 3 and tree.has_lengths and not tree.is_ultrametric:
        return [
            f"The tree has {tree.root_degree} uneven lineages at its base, which was taken as the root. "
            f"If it is unrooted, choose {HOW_TO_ROOT}."
        ]
    return []


def read_regimes(path: FilePath, *, root_regime: str | None = None) -> RegimeMap:
    """The one painted tree in a SIMMAP file.

    Give `root_regime` where the branches at the root start in different regimes.
    """
    trees = read_trees(path)
    try:
        if len(trees) > 1:
            raise InputError(f"It holds {len(trees):,} trees. Choose one with pc.RegimeMap(pc.read_trees(path)[k]).")
        return RegimeMap(trees[0], root_regime)
    except InputError as error:
        raise InputError(f"'{file_name(path)}' is not one regime map. {error}") from None
