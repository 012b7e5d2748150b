"""The xread command of TNT and Hennig86."""

import re
from dataclasses import replace

from phylocause.data.characters import rows as shared
from phylocause.data.characters.matrix import CharacterMatrix, numbered
from phylocause.data.characters.rows import Alphabet
from phylocause.graphs.errors import InputError

XREAD = re.compile(r"(?:^|;)[ \t]*(?:xread\b|xr(?=\s+(?:'|\d+ +\d+ *$)))\s*(?:'[^']*')?", re.IGNORECASE | re.MULTILINE)
_SIZE = re.compile(r"\s*(\d{1,9})\s+(\d{1,9})\s")
_BLOCK = re.compile(r"^[ \t]*&[ \t]*(?:\[([^\]]*)\])?", re.MULTILINE)
_NAMES = re.compile(r"\{\s*(\d{1,9})\s+([^;]*);")
_SYMBOLS = shared.DIGITS + "ABCDEFGHIJKLMNOPQRSTUV"


def parse_tnt(text: str, name: str) -> CharacterMatrix:
    before, after = XREAD.split(text, maxsplit=1)
    if not (size := _SIZE.match(after)):
        raise InputError("Its xread is not followed by the numbers of characters and of taxa. Add them.")
    body, _, rest = after[size.end() :].partition(";")
    shared.check_size(shared.count_marks(body))
    alphabet = _alphabet(before.lower(), [kind.lower() for kind in _BLOCK.findall(body)])
    rows = shared.read_rows(_completed(_BLOCK.split(body)[::2], int(size[2])), int(size[1]), alphabet, _name)
    shared.check_count(rows, int(size[2]))
    columns = numbered(int(size[1]))
    for number, names in _NAMES.findall(rest):
        if int(number) < len(columns) and names.strip():
            label, *states = (word.replace("_", " ").strip() for word in names.split())
            own = columns[int(number)]
            columns[int(number)] = own._replace(label=label, states=tuple(_SYMBOLS), state_labels=tuple(states))
    has_assumptions = bool(re.search(r"(?im)^[ \t]*cc(?:ode)?\b[^;]*(?:[+\]]|/\s*(?!1\b)\d)", rest))
    return replace(shared.from_rows(rows, columns, alphabet, name), notes=(shared.IGNORED,) * has_assumptions)


def _name(word: str) -> str:
    return word.partition("@")[0]


def _completed(blocks: list[str], n_taxa: int) -> str:
    """The blocks as one text. A taxon that a block leaves out is missing for that block's characters."""
    lines = [[line.split(None, 1) for line in block.splitlines() if line.strip()] for block in blocks if block.strip()]
    taxa = dict.fromkeys(_name(line[0]) for own in lines for line in own)
    if len(taxa) != n_taxa or any(len(line) < 2 for own in lines for line in own):
        return "\n".join(blocks)
    shared.check_size(n_taxa * sum(shared.count_marks("".join(own[0])) for own in lines))
    completed = []
    for own in lines:
        present, unscored = {_name(name) for name, _ in own}, "?" * len(shared.split_cells(own[0][1]))
        completed += [*map(" ".join, own), *(f"{taxon} {unscored}" for taxon in taxa if taxon not in present)]
    return "\n".join(completed)


def _alphabet(settings: str, blocks: list[str]) -> Alphabet:
    declared = re.search(r"nstates\s+([a-z]*)\s*(\d{0,9})", settings)
    usual = declared[1][:3] if declared and declared[1][:3] in ("dna", "pro", "con") else "num"
    kinds = {kind.strip()[:3] or usual for kind in blocks} or {usual}
    if kinds == {"dna"}:
        return Alphabet(shared.NUCLEOTIDES, equate=shared.IUPAC)
    if kinds != {"num"}:
        raise InputError("It holds continuous, protein or mixed data. Export the discrete characters alone.")
    # TNT makes room for 8, 16 or 32 states.
    count = int(declared[2]) if declared and declared[2] else len(_SYMBOLS)
    return Alphabet(_SYMBOLS[: 8 if count <= 8 else 16 if count <= 16 else 32])
