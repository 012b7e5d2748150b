"""Reading Graphviz's DOT, and dagitty's dialect of it."""

import functools
import itertools
import re
from collections.abc import Iterable
from typing import NoReturn

import networkx as nx

from phylocause.graphs.causal.attributes import (
    BRACKETED,
    OF_ARROWS,
    OF_NODES,
    QUOTED,
    VALUE,
    read_attributes,
    read_groups,
    split_attributes,
    unquote,
)
from phylocause.graphs.causal.nodes import add_hidden_cause
from phylocause.graphs.errors import InputError
from phylocause.graphs.limits import LinkCount

type Defaults = dict[str, dict[str, str]]

_SKIPPED = r"\s+|//[^\n]*|#[^\n]*|/\*[\s\S]*?\*/"
_WORD = r"""(?:[^\s"`;~+*:^,{}()\[\]<>=#/\u2190\u2192-]|-(?![>\s-])|/(?![/*]))++"""
_NAME = rf"{QUOTED}|{_WORD}(?:\((?:[^()\n]|\([^()\n]*\))*\))?"
_HEADER = re.compile(
    rf"(?:{_SKIPPED})*+(?:strict\s+)?(dag|digraph|graph|pdag|mag|pag)\b\s*(?:{_NAME})?\s*(?=\{{)", re.IGNORECASE
)
_TOKEN = re.compile(
    rf"{_SKIPPED}|(?P<arrow><->|-+>|<-+|[\u2190\u2192])|(?P<setting>(?P<key>\w++)\s*=\s*(?P<value>{VALUE}))|(?P<name>{_NAME})"
    rf"|(?P<attributes>{BRACKETED})|(?P<other>.)"
)
TYPOGRAPHIC_ARROWS = str.maketrans({"\N{RIGHTWARDS ARROW}": "->", "\N{LEFTWARDS ARROW}": "<-"})
_DIRECTIONS = {"forward": "->", "back": "<-", "both": "<->"}
_MOST_NESTING = 20


def read_dot(text: str) -> nx.DiGraph | None:
    """None where the text is in neither language."""
    header = _HEADER.match(text)
    if header is None:
        return None
    language = header[1].lower()
    if language not in ("dag", "digraph"):
        raise InputError(
            f"A '{language}' may have edges with no direction, and a causal graph cannot. Write it as "
            "'dag { a -> b }' or 'digraph { a -> b }', with 'a <-> b' for a hidden common cause."
        )
    return _Reader(text, header.end(), is_dot=language == "digraph").read()


@functools.lru_cache
def plain_arrow(written: str) -> str:
    return re.sub("-+", "-", written.translate(TYPOGRAPHIC_ARROWS))


def tokens_of(matches: Iterable[re.Match[str]], punctuation: str = "") -> list[re.Match[str]]:
    """Up to the first stray character, where reading must fail. Each further one would cost a search to the end."""
    tokens = []
    for token in matches:
        if token.lastgroup:
            tokens.append(token)
        if token.lastgroup == "other" and token[0] not in punctuation:
            break
    return tokens


class _Reader:
    def __init__(self, text: str, start: int, *, is_dot: bool) -> None:
        self.text, self.is_dot, self.graph, self.links = text, is_dot, nx.DiGraph(), LinkCount()
        self.ahead = tokens_of(_TOKEN.finditer(text, start), "{};,:")[::-1]

    def read(self) -> nx.DiGraph:
        self.operand({"graph": {}, "node": {}, "edge": {}}, 0)
        self.take("other", ";")
        if self.ahead:
            self.fail("nothing after the last brace")
        return self.graph

    def take(self, kind: str, *words: str) -> re.Match[str] | None:
        if self.ahead and self.ahead[-1].lastgroup == kind and (not words or self.ahead[-1][0].lower() in words):
            return self.ahead.pop()
        return None

    def fail(self, expected: str) -> NoReturn:
        place = f"at '{self.text[self.ahead[-1].start() :][:20].strip()}'" if self.ahead else "at its end"
        raise InputError(
            f"Cannot read the graph '{self.text.strip()[:200]}' {place}: expected {expected}. Join names by '->', "
            "'<-' or '<->', and put a name with unusual characters in double quotes."
        )

    def attributes(self) -> dict[str, str]:
        written: dict[str, str] = {}
        while token := self.take("attributes"):
            written |= split_attributes(token[0])
        return written

    def block(self, defaults: Defaults, depth: int) -> list[str]:
        """Statements up to the closing brace, and every node that they name."""
        if depth > _MOST_NESTING:
            self.fail("fewer nested braces")
        names: list[str] = []
        while not self.take("other", "}"):
            if setting := self.take("setting"):
                if setting["key"] == "covary":
                    self.graph.graph["covary"] = read_groups(unquote(setting["value"]), "covary")
            elif self.is_dot and (keyword := self.take("name", *defaults)):
                kind = keyword[0].lower()
                defaults = defaults | {kind: defaults[kind] | self.attributes()}
            elif not self.take("other", ";", ","):
                names += self.statement(defaults, depth)
        return names

    def statement(self, defaults: Defaults, depth: int) -> list[str]:
        groups, arrows = [self.operand(defaults, depth)], []
        while arrow := self.take("arrow"):
            arrows.append(plain_arrow(arrow[0]))
            groups.append(self.operand(defaults, depth))
        written = self.attributes()
        for name in () if arrows else groups[0]:
            self.graph.nodes[name].update(read_attributes(written, OF_NODES, name))
        for arrow_text, sides in zip(arrows, itertools.pairwise(groups), strict=True):
            self.links.add(len(sides[0]) * len(sides[1]))
            for left, right in itertools.product(*sides):
                self.connect(left, arrow_text, right, defaults["edge"] | written)
        return [name for group in groups for name in group]

    def connect(self, left: str, arrow: str, right: str, written: dict[str, str]) -> None:
        if "style" in written and unquote(written["style"]) == "invis":  # it only steers the drawing
            return
        if "dir" in written:
            arrow = _DIRECTIONS.get(unquote(written["dir"]), "")
        if not arrow:
            raise InputError(f"The edge between '{left}' and '{right}' has no direction. Use dir=forward or dir=both.")
        if arrow != "<->":
            edge = (left, right) if arrow == "->" else (right, left)
            self.graph.add_edge(*edge, **read_attributes(written, OF_ARROWS, " -> ".join(edge)))
        elif {left, right} not in map(set, self.graph.graph.get("covary", ())):
            add_hidden_cause(self.graph, left, right)

    def operand(self, defaults: Defaults, depth: int) -> list[str]:
        if self.is_dot and self.take("name", "subgraph"):
            self.take("name")
        if self.take("other", "{"):
            return self.block(defaults, depth + 1)
        names = [self.node(defaults)]
        while self.take("other", ","):
            names.append(self.node(defaults))
        return names

    def node(self, defaults: Defaults) -> str:
        name = unquote((self.take("name") or self.fail("the name of a trait"))[0])
        if name not in self.graph:
            self.graph.add_node(name, **read_attributes(defaults["node"], OF_NODES, name))
        while self.is_dot and self.take("other", ":"):  # a port, which says where an arrow is drawn
            self.take("name")
        return name
