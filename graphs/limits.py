"""How large each kind of input may be. docs/limits.md lists these, with the limits of each method."""

from phylocause.graphs.errors import InputError

MOST_TREE_NODES = 10_000_000
MOST_FILE_NODES = 50_000_000
MOST_FILE_TREES = 1_000_000
MOST_TEXT_CELLS = 50_000_000
MOST_SHEET_CELLS = 20_000_000
MOST_LANDMARK_LINES = 20_000_000
MOST_PIXELS = 170_000_000
MOST_GRAPH_CHARACTERS = 1_000_000
MOST_GRAPH_NODES = 5_000
MOST_GRAPH_LINKS = 200_000


def check_limit(count: int, most: int, owner: str, things: str, fix: str) -> None:
    if count > most:
        raise InputError(f"{owner} has more than {most:,} {things}, which is the limit. {fix}")


def check_graph(count: int, most: int, things: str) -> None:
    check_limit(count, most, "The graph", things, "Keep only the traits that bear on the question.")


class LinkCount:
    """A short text can join every name to every other, so links are counted before they are made."""

    def __init__(self) -> None:
        self._count = 0

    def add(self, count: int) -> None:
        self._count += count
        check_graph(self._count, MOST_GRAPH_LINKS, "arrows and pairs of predictors")
