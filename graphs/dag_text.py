"""Reading a causal graph from arrows, formulas, dagitty text or DOT. Nothing in the text is ever run as code."""

import itertools
import re
from typing import NoReturn

import networkx as nx

from phylocause.graphs.causal.attributes import BRACKETED, OF_ARROWS, OF_NODES, read_attributes, split_attributes
from phylocause.graphs.causal.dot import TYPOGRAPHIC_ARROWS, plain_arrow, read_dot, tokens_of
from phylocause.graphs.causal.nodes import add_hidden_cause
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.limits import MOST_GRAPH_CHARACTERS, MOST_GRAPH_NODES, LinkCount, check_graph

type Term = tuple[str, ...]

_QUOTED = r""""[^"\n]*"|'[^'\n]*'|`[^`\n]*`"""
_BRACKETS = r"\((?:[^()\n]|\([^()\n]*\))*\)"
_WORD = r"""(?:[^\s"`;~+*:^,{}()\[\]<>=#-]|-(?![>\s-]))+"""
_SYMBOLS = r"<->|-+>|<-+|\*\*|[\n;~+*:^,{}()]"
_SKIPPED = r"[^\S\n]+|#[^\n]*"
# A name may hold spaces, as in `body mass (kg)`.
_NAME = rf"{_QUOTED}|{_WORD}(?:[ \t]*{_BRACKETS}|[ \t]+{_WORD})*"
MOST_TERMS = 1000
_MOST_FACTORS = 6


def parse_graph(text: str) -> nx.DiGraph:
    check_graph(len(text), MOST_GRAPH_CHARACTERS, "characters of text")
    graph = read_dot(text)
    if graph is None:
        graph = nx.DiGraph()
        _Parser(text.translate(TYPOGRAPHIC_ARROWS), graph).read()
    check_graph(len(graph), MOST_GRAPH_NODES, "nodes")
    return graph


def _unquote(name: str) -> str:
    return re.sub(rf"(^|\()\s*({_QUOTED})\s*(?=$|\))", lambda found: found[1] + found[2][1:-1], name)


class _Parser:
    def __init__(self, text: str, graph: nx.DiGraph) -> None:
        self.text, self.graph, self.position, self.nesting = text, graph, 0, 0
        self.links = LinkCount()
        pattern = rf"{_SKIPPED}|(?P<symbol>{_SYMBOLS})|(?P<options>{BRACKETED})|(?P<name>{_NAME})|(?P<other>.)"
        found = tokens_of(re.finditer(pattern, text))
        self.tokens = [(token.lastgroup, token[0], token.start()) for token in found] + [("end", "", len(text))]

    def read(self) -> None:
        while self.tokens[self.position][0] != "end":
            if not self.take(";", "\n"):
                self.statement()
                if self.tokens[self.position][1] not in (";", "\n", ""):
                    self.fail("an arrow, or ';' before the next statement")

    def take(self, *symbols: str) -> str:
        kind, text, _ = self.tokens[self.position]
        if kind != "symbol" or (text := plain_arrow(text)) not in symbols:
            return ""
        self.position += 1
        return text

    def fail(self, expected: str) -> NoReturn:
        start = self.tokens[self.position][2]
        place = f"at '{self.text[start : start + 20].strip()}'" if self.text[start:].strip() else "at its end"
        raise InputError(
            f"Cannot read the graph '{self.text.strip()[:200]}' {place}: expected {expected}. Write arrows such as "
            "'a -> b; a -> c' or a formula such as 'y ~ a * b', and put a name with unusual characters in quotes."
        )

    def statement(self) -> None:
        left = self.sum()
        self.graph.add_nodes_from(name for term in left for name in term)
        if self.take("~"):
            causes = [term for term in self.sum() if term != ("1",)]
            if ("0",) in causes or self.tokens[self.position][1] == "-":
                self.fail("no removal of a term or of the intercept, which every trait has")
            self.connect(causes, left)
            names = sorted({name for term in causes for name in term})
            if len(names) > 1:
                self.links.add(len(names) * (len(names) - 1) // 2)
                self.graph.graph.setdefault("covary", []).extend(itertools.combinations(names, 2))
            return
        edges, is_edge = [], False
        while arrow := self.take("->", "<-", "<->"):
            right, is_edge = self.sum(), True
            if arrow == "<->":
                self.links.add(2 * len(left) * len(right))
                for pair in itertools.product(self.plain(left), self.plain(right)):
                    add_hidden_cause(self.graph, *pair)
            else:
                edges += self.connect(*((left, right) if arrow == "->" else (right, left)))
            left = right
        kind, options, _ = self.tokens[self.position]
        if kind == "options":
            written, known = split_attributes(options), OF_ARROWS if is_edge else OF_NODES
            if not written or written.keys() - {*known, "pos"} or (is_edge and not edges):
                self.fail("no brackets, or " + ("[timing=history]" if is_edge else f"any of {listing(known, 9)}"))
            self.position += 1
            for edge in edges:
                self.graph.edges[edge].update(read_attributes(written, known, " -> ".join(edge)))
            for name in () if is_edge else self.plain(left):
                self.graph.nodes[name].update(read_attributes(written, known, name))

    def plain(self, terms: list[Term]) -> list[str]:
        if any(len(term) > 1 for term in terms):
            self.fail("an outcome that is one trait, not a product or a power")
        return [term[0] for term in terms]

    def connect(self, causes: list[Term], outcomes: list[Term]) -> list[tuple[str, str]]:
        self.links.add(len(causes) * len(outcomes))
        edges = []
        for outcome, term in itertools.product(self.plain(outcomes), causes):
            self.graph.add_edges_from(arrows := [(name, outcome) for name in term])
            edges += arrows
            if len(term) > 1:
                self.graph.nodes[outcome].setdefault("products", []).append(term)
        return edges

    def sum(self) -> list[Term]:
        terms = self.crossing()
        while self.take("+", ","):
            terms += self.crossing()
        return terms

    def crossing(self) -> list[Term]:
        terms = self.power()
        while operator := self.take("*", ":"):
            others = self.power()
            products = list(itertools.islice((a + b for a in terms for b in others), MOST_TERMS + 1))
            terms = products if operator == ":" else terms + others + products
            if len(terms) > MOST_TERMS or max(map(len, terms)) > _MOST_FACTORS:
                self.fail(f"at most {MOST_TERMS} terms, each a product of at most {_MOST_FACTORS}")
        return terms

    def power(self) -> list[Term]:
        terms = self.operand()
        if not self.take("^", "**"):
            return terms
        exponent = self.tokens[self.position][1]
        if len(terms) != 1 or len(terms[0]) != 1 or exponent not in ("2", "3", "4"):
            self.fail("one trait to the power 2, 3 or 4")
        self.position += 1
        return [terms[0] * int(exponent)]

    def operand(self) -> list[Term]:
        while self.take("\n"):
            pass
        if opening := self.take("(", "{"):
            self.nesting += 1
            if self.nesting > 20:
                self.fail("fewer nested brackets")
            terms = self.sum()
            while not self.take(")" if opening == "(" else "}"):
                terms += self.sum()
            self.nesting -= 1
            return terms
        kind, name, _ = self.tokens[self.position]
        if kind != "name":
            self.fail("the name of a trait")
        self.position += 1
        if power := re.fullmatch(r"I\(\s*(.+?)\s*(?:\^|\*\*)\s*([234])\s*\)", name):
            return [(_unquote(power[1]),) * int(power[2])]
        return [(_unquote(re.sub(r"\(\s*(.*?)\s*\)$", r"(\1)", name)),)]
