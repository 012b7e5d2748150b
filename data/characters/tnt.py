"""The xread command of TNT and Hennig86."""

import re
from dataclasses import replace

from phylocause.data.characters import rows as shared
from phylocause.data.characters.matrix import CharacterMatrix, numbered
from phylocause.data.characters.rows import Alphabet
from phylocause.graphs.errors import InputError

XREAD = re.compile(r"(?:^|;)[ \t]*xread\b\s*(?:'[^']*')?", re.IGNORECASE | re.MULTILINE)
_SIZE = re.compile(r"\s*(\d+)\s+(\d+)\s")
_BLOCK = re.compile(r"^[ \t]*&[ \t]*(?:\[([^\]]*)\])?", re.MULTILINE)
_NAMES = re.compile(r"\{\s*(\d+)\s+([^;]*);")
_SYMBOLS = shared.DIGITS + "ABCDEFGHIJKLMNOPQRSTUV"


def parse_tnt(text: str, name: str) -> CharacterMatrix:
    before, after = XREAD.split(text, maxsplit=1)
    if not (size := _SIZE.match(after)):
        raise InputError("Its xread is not followed by the numbers of characters and of taxa. Add them.")
    body, _, rest = after[size.end() :].partition(";")
    alphabet = _alphabet(before.lower(), [kind.lower() for kind in _BLOCK.findall(body)])
    rows = shared.read_rows(_BLOCK.sub("", body), int(size[1]), alphabet, lambda word: word.partition("@")[0])
    shared.check_count(rows, int(size[2]))
    columns = numbered(int(size[1]))
    for number, names in _NAMES.findall(rest):
        if int(number) < len(columns) and names.strip():
            label, *states = (word.replace("_", " ").strip() for word in names.split())
            own = columns[int(number)]
            columns[int(number)] = own._replace(label=label, states=tuple(_SYMBOLS), state_labels=tuple(states))
    has_assumptions = bool(re.search(r"(?im)^\s*cc(?:ode)?\b[^;]*(?:[+\]]|/\s*(?!1\b)\d)", rest))
    return replace(shared.from_rows(rows, columns, alphabet, name), notes=(shared.IGNORED,) * has_assumptions)


def _alphabet(settings: str, blocks: list[str]) -> Alphabet:
    declared = re.search(r"nstates\s+([a-z]*)\s*(\d*)", settings)
    usual = (declared and declared[1][:3]) or "num"
    kinds = {kind.strip()[:3] or usual for kind in blocks} or {usual}
    if kinds == {"dna"}:
        return Alphabet(shared.NUCLEOTIDES, equate=shared.IUPAC)
    if kinds != {"num"}:
        raise InputError("It holds continuous, protein or mixed data. Export the discrete characters alone.")
    # TNT makes room for 8, 16 or 32 states.
    count = int(declared[2]) if declared and declared[2] else len(_SYMBOLS)
    return Alphabet(_SYMBOLS[: 8 if count <= 8 else 16 if count <= 16 else 32])
