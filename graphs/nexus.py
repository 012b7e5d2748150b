"""Find the trees in a text: the tree blocks of NEXUS, or a run of Newick statements."""

import re
from collections.abc import Iterator

from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.limits import MOST_FILE_NODES, MOST_FILE_TREES, check_limit
from phylocause.graphs.newick import MaskedText, Nodes, count_nodes, parse

_HASH_LINES = re.compile(r"(?:\s*#[^\r\n;]*[\r\n])*")
_BLOCK = re.compile(r"(?:\A|;|#nexus)\s*begin\s+\w+\s*;", re.IGNORECASE)
_COMMAND = re.compile(r"\s*(?:#nexus\s*)?(\w*)", re.IGNORECASE)


def parse_all(text: str) -> Iterator[Nodes]:
    """Every tree in Newick or NEXUS text, in order."""
    text = text.lstrip("\ufeff")
    if text[:200].lstrip().startswith("<"):
        raise InputError("It holds XML or a web page. Export the tree as Newick or NEXUS.")
    source, fix = MaskedText(text), "Save a thinned sample of the trees."
    check_limit(source.text.count(";"), MOST_FILE_TREES, "It", "trees and commands", fix)
    check_limit(count_nodes(source.text), MOST_FILE_NODES, "It", "nodes in all its trees", fix)
    return _nexus_trees(source) if is_nexus(source.text) else _newick_trees(source)


def is_nexus(text: str) -> bool:
    return "#nexus" in text[:1000].lower() or bool(_BLOCK.search(text, 0, 1000))


def commands(source: MaskedText) -> Iterator[tuple[str, str]]:
    """Each command's name in lower case, and the masked text that follows it."""
    for statement in source.text.split(";"):
        command = _COMMAND.match(statement)
        assert command is not None
        yield command[1].lower(), statement[command.end() :]


def _newick_trees(source: MaskedText) -> Iterator[Nodes]:
    for statement in source.text.split(";"):
        heading = _HASH_LINES.match(statement)
        statement = statement[heading.end() if heading else 0 :]
        start = statement.find("(")
        # The line of the first parenthesis may start with a name, or with the columns of a RevBayes trace.
        before = statement if start < 0 else statement[:start]
        if ")" in before or (start >= 0 and "," in before.rpartition("\n")[2]):
            raise InputError(
                f"It is not a whole Newick tree: '{source.restore(before).strip()[:40]}' comes before the first '('. "
                "Check that this is the tree file and that its start is not missing."
            )
        if start >= 0:
            yield parse(statement, source)


def _nexus_trees(source: MaskedText) -> Iterator[Nodes]:
    taxa: list[str] = []
    translation: dict[str, str] = {}
    in_trees = False
    for name, rest in commands(source):
        if name == "begin":
            # phytools calls its block SMPTREES.
            in_trees, translation = rest.strip().lower().endswith("trees"), {}
        elif name == "taxlabels":
            taxa = [source.label(word) for word in rest.split()]
        elif in_trees and name == "translate":
            translation = _translation(rest, source)
        elif in_trees and name in ("tree", "utree"):
            description = rest.split("=", 1)[-1]
            if "(" not in description:
                raise InputError(f"The tree is incomplete: it stops at '{source.restore(name + rest).strip()[-40:]}'.")
            nodes = _named(parse(description, source), translation, taxa)
            yield nodes._replace(flag="U") if name == "utree" else nodes


def _translation(text: str, source: MaskedText) -> dict[str, str]:
    translation: dict[str, str] = {}
    for entry in filter(None, map(str.strip, text.split(","))):
        key, *label = entry.split(None, 1)
        key = source.label(key)
        if not label or "\n" in label[0] or key in translation:
            raise InputError(
                f"The TRANSLATE entry '{source.restore(entry)[:60]}' cannot be read. "
                "Each entry needs a key of its own, a name and then a comma."
            )
        translation[key] = source.label(label[0])
    return translation


def _named(nodes: Nodes, translation: dict[str, str], taxa: list[str]) -> Nodes:
    """Replace the keys at the tips by names. Numbers on inner nodes are supports, and stay."""
    inner = set(nodes.parent.tolist())
    tips = [label for node, label in enumerate(nodes.labels) if node not in inner]
    known = {*taxa, *translation.values()}
    # Without a translation, NEXUS lets a tip be its taxon's position.
    names = translation or {str(k): taxon for k, taxon in enumerate(taxa, 1) if str(k) not in known}
    if translation and (unknown := [tip for tip in tips if tip.isdigit() and tip not in names and tip not in known]):
        raise InputError(f"The TRANSLATE table has no name for tip {listing(unknown)}. Add the missing entries.")
    return nodes._replace(
        labels=[label if node in inner else names.get(label, label) for node, label in enumerate(nodes.labels)]
    )
