"""One Newick statement to flat arrays, and back."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phylocause.graphs.errors import InputError
from phylocause.graphs.limits import MOST_TREE_NODES, check_limit

Painting = tuple[tuple[str, float], ...]
"""The (state, length) segments of one branch, root end first."""

# Control characters stand in for text whose punctuation must not be parsed.
_QUOTE, _FLAG, _PAINTED = "\x01", "\x02", "\x03"
_COMMENT = r"\[(?:[^\[\]]++|\[(?:[^\[\]]++|\[[^\[\]]*+\])*+\])*+\]"
# A quote opens only at the start of a word, so Darwin's_finch needs no escape.
_OPENS = r"(?<![^\s(),:;={\]].)"
_QUOTED_OR_COMMENT = re.compile(rf"""({_COMMENT}|'{_OPENS}(?:[^']++|'')*+'|"{_OPENS}[^"]*+")""")
_HIDDEN = re.compile(f"{_QUOTE}([0-9]+){_QUOTE}")
_ROOT_FLAG = re.compile(f"{_FLAG}(.)")
_SIMMAP = re.compile(r":\s*\{([^{}]*)\}")
_DECIMAL_COMMA = re.compile(r":\s*[0-9]+,[0-9]+(?:[eE][-+]?[0-9]+)?(?=\s*[,)])")
_MISPLACED_OPENING = re.compile(r"[^(,\s]\s*\(")
_NEEDS_QUOTES = re.compile(r"""[\s(),:;\[\]{}'"=]""")
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b"(),:"))
_TO_COMMAS = bytes.maketrans(b"):", b",,")
_OPEN, _CLOSE, _COMMA, _COLON = b"(),:"


class Nodes(NamedTuple):
    """A tree as written, in preorder. `length[0]` is the root edge; `flag` is "R", "U" or ""."""

    parent: np.ndarray
    length: np.ndarray
    labels: Sequence[str]
    segments: Sequence[Painting] | None = None
    flag: str = ""


class MaskedText:
    """Text without comments, and with quoted words set aside so that it can be split at punctuation."""

    def __init__(self, text: str) -> None:
        self._quoted: list[str] = []
        if any(mark in text for mark in (_QUOTE, _FLAG, _PAINTED, "\0")):
            raise InputError("It holds binary data, not a Newick or NEXUS tree. Export the tree as text.")
        if any(mark in text for mark in "['\""):
            parts = _QUOTED_OR_COMMENT.split(text)
            parts[1::2] = map(self._mask, parts[1::2])
            text = "".join(parts)
        self.text = text

    def _mask(self, word: str) -> str:
        if word[0] == "[":
            return _FLAG + word[2].upper() if word in ("[&R]", "[&U]", "[&r]", "[&u]") else ""
        self._quoted.append(word)
        return f"{_QUOTE}{len(self._quoted) - 1}{_QUOTE}"

    def restore(self, masked: str) -> str:
        """The text with its quoted words put back, quotes and all."""
        return _HIDDEN.sub(lambda match: self._quoted[int(match[1])], masked)

    def label(self, masked: str) -> str:
        """The name that a masked word stands for."""
        if _QUOTE not in masked:
            return masked
        if whole := _HIDDEN.fullmatch(masked):
            word = self._quoted[int(whole[1])]
            return word[1:-1].replace(word[0] * 2, word[0])
        return self.restore(masked)


def count_nodes(masked: str) -> int:
    """Each node but a root follows a parenthesis or a comma."""
    return masked.count("(") + masked.count(",")


def parse(statement: str, source: MaskedText) -> Nodes:
    """Read one statement of `source`, without its semicolon. A name may precede the first parenthesis."""
    check_limit(count_nodes(statement) + 1, MOST_TREE_NODES, "The tree", "nodes", "Prune it to the species studied.")
    start = statement.index("(")
    flag = _ROOT_FLAG.search(statement, 0, start)
    body = statement[start:].replace("\n", "").replace("\r", "").rstrip()
    if _FLAG in body:
        body = _ROOT_FLAG.sub("", body)
    paintings: list[Painting] = []
    if "{" in body:
        parts = _SIMMAP.split(body)
        paintings = [_painting(part, source) for part in parts[1::2]]
        body = f":{_PAINTED}".join(parts[::2])

    marks = np.frombuffer(body.encode().translate(None, _NOT_PUNCTUATION), np.uint8)
    _check_punctuation(body, marks, source)
    parent, postorder = _shape(marks[marks != _COLON])

    # Without the opening parentheses, what is left is each node's label and length, in postorder.
    words = np.array(body.encode().translate(_TO_COMMAS, b"(").decode().split(","), dtype=object)
    is_length = np.concatenate(([False], marks[marks != _OPEN] == _COLON))
    if (is_length[1:] & is_length[:-1]).any():
        raise InputError("A branch has two colons. Put names that hold a colon in single quotes.")
    names = np.empty(len(parent), dtype=object)
    names[postorder] = words[~is_length]
    labels = list(map(str.strip, names.tolist()))
    if _QUOTE in body:
        labels = list(map(source.label, labels))

    measured = postorder[np.cumsum(~is_length)[is_length] - 1]
    written = words[is_length]
    length = np.full(len(parent), np.nan)
    segments: list[Painting] | None = None
    if paintings:
        painted = written == _PAINTED
        if painted.sum() != len(paintings):
            raise InputError("A painted branch has other text after its '}'. Look for a missing comma.")
        written[painted] = [math.fsum(span for _, span in painting) for painting in paintings]
        by_node = dict(zip(measured[painted].tolist(), paintings, strict=False))
        segments = [(), *(by_node.get(node, ()) for node in range(1, len(parent)))]
    length[measured] = _lengths(written, source)
    if np.isnan(length[1:]).any() and (comma := _DECIMAL_COMMA.search(body)):
        raise InputError(f"The branch length '{comma[0][1:]}' has a decimal comma. Newick needs decimal points.")
    return Nodes(parent, length, labels, segments, flag[1] if flag else "")


def _check_punctuation(body: str, marks: np.ndarray, source: MaskedText) -> None:
    def before(position: int) -> str:
        return source.restore(body[:position]).replace(_PAINTED, "{...}")[-40:]

    nesting = np.cumsum((marks == _OPEN).astype(np.int32) - (marks == _CLOSE))
    if nesting[-1] > 0:
        raise InputError(
            f"The tree is incomplete: it stops at '{before(len(body))}' with {nesting[-1]} '(' still open. "
            "Save or copy it again, whole."
        )
    if "[" in body:
        raise InputError(f"The comment that opens at '{before(body.index('[') + 1)}' is never closed. Add its ']'.")
    # The regular expression is slow, so it runs only where the plain layout does not already rule a fault out.
    codes = np.frombuffer(body.encode(), np.uint8)
    preceding = codes[np.flatnonzero(codes == _OPEN)[1:] - 1]
    if ((preceding != _OPEN) & (preceding != _COMMA)).any() and (fault := _MISPLACED_OPENING.search(body)):
        raise InputError(
            f"A '(' is out of place at '{before(fault.end())}'. Separate clades with commas, end each tree with a "
            "semicolon, and put names that hold parentheses in single quotes."
        )
    after_root = marks[np.argmax(nesting == 0) + 1 :]
    if (after_root != _COLON).any():
        raise InputError(
            f"The parentheses do not pair up: the tree that ends '{before(len(body))}' goes on after its root has "
            "closed. Check that its start is not missing."
        )


def _shape(marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's parent, and the nodes in postorder, from the parentheses and commas alone."""
    opens, closes = marks == _OPEN, marks == _CLOSE
    nesting = np.cumsum(opens.astype(np.int32) - closes)
    small = np.min_scalar_type(nesting.max())  # NumPy sorts small integers in linear time
    # A node starts after "(" or "," and ends at "," or ")". Within one level, starts and ends come in the same order.
    by_start = np.argsort(nesting[~closes].astype(small), kind="stable")
    by_end = np.argsort((nesting + closes)[~opens].astype(small), kind="stable")
    postorder = np.zeros(len(by_start) + 1, np.int64)
    postorder[by_end] = by_start + 1
    # Siblings are adjacent within their level, and the first of them directly follows the parent.
    is_first = opens[~closes][by_start]
    parent = np.full(len(postorder), -1, np.int64)
    parent[by_start + 1] = by_start[is_first][np.cumsum(is_first) - 1]
    return parent, postorder


def _lengths(written: np.ndarray, source: MaskedText) -> np.ndarray:
    try:
        return written.astype(np.float64)
    except ValueError:
        return np.array([_length(str(word), source) for word in written])


def _length(word: str, source: MaskedText) -> float:
    word = source.label(word.strip())
    try:
        return math.nan if word in ("", "NA") else float(word)
    except ValueError:
        raise InputError(
            f"The branch length '{word[:40]}' is not a number. Correct it, or quote the name if it holds a colon."
        ) from None


def _painting(text: str, source: MaskedText) -> Painting:
    """SIMMAP lists a branch's segments from its tip end."""
    pairs = [segment.split(",") for segment in reversed(text.split(":"))]
    if all(len(pair) == 2 for pair in pairs):
        painting = tuple((source.label(state.strip()), _length(span, source)) for state, span in pairs)
        if all(math.isfinite(span * len(pairs)) for _, span in painting):  # their sum must not overflow
            return painting
    raise InputError(f"The painted branch '{{{text[:60]}}}' is not in SIMMAP's form, {{state,length:state,length}}.")


def write(nodes: Nodes) -> str:
    """Newick text that `parse` reads back exactly; SIMMAP where the branches are painted."""
    parent = nodes.parent.tolist()
    endings = [
        _quoted(label) + ("" if math.isnan(length) else f":{length!r}")
        for label, length in zip(nodes.labels, nodes.length.tolist(), strict=True)
    ]
    for node, painting in enumerate(nodes.segments or ()):
        if painting:
            spans = ":".join(f"{_quoted(state)},{span!r}" for state, span in reversed(painting))
            endings[node] = f"{_quoted(nodes.labels[node])}:{{{spans}}}"
    pieces = [f"[&{nodes.flag}] "] if nodes.flag else []
    for node, next_parent in enumerate([*parent[1:], -1]):
        if next_parent == node:
            pieces.append("(")
            continue
        pieces.append(endings[node])
        ancestor = parent[node]
        while ancestor != next_parent:
            pieces.append(")" + endings[ancestor])
            ancestor = parent[ancestor]
        pieces.append("," if next_parent >= 0 else ";")
    return "".join(pieces)


def _quoted(label: str) -> str:
    return "'" + label.replace("'", "''") + "'" if _NEEDS_QUOTES.search(label) else label
