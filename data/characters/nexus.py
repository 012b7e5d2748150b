"""The DATA and CHARACTERS blocks of NEXUS (Maddison, Swofford & Maddison 1997)."""

import re
from dataclasses import replace

from phylocause.data.characters import rows as shared
from phylocause.data.characters.matrix import Character, CharacterMatrix, numbered
from phylocause.data.characters.rows import Alphabet, Rows
from phylocause.graphs.errors import InputError
from phylocause.graphs.newick import MaskedText
from phylocause.graphs.nexus import commands
from phylocause.graphs.tree import plain_name

_OPTION = re.compile(r"([^\s=]+)(?:\s*=\s*(\S+))?")
_EQUATION = re.compile(r"(\S)\s*=\s*(\([^)]*\)|\{[^}]*\}|\S)")
_ASSUMPTION = {
    **dict.fromkeys(("typeset", "ctype"), r"\bord(?:ered)?\s*:"),
    **dict.fromkeys(("eliminate", "exclude"), r"\d"),
    "options": r"deftype\s*=\s*ord",
    "wtset": r"\b(?!1\s*:)[\d.]+\s*:",
    "exset": r"\*.*=\s*\d",
}
_SQUARE_CELL = re.compile(r"[\d?-]\[\d(?: ?\d)+\][\d?-]")


def parse_nexus(text: str, name: str, block: int | None) -> CharacterMatrix:
    source = MaskedText(text)
    blocks: list[dict[str, str]] = []
    current: dict[str, str] = {}
    taxa_by_title: dict[str, str] = {}
    taxa, has_assumptions = "", False
    for command, rest in commands(source):
        if command == "begin":
            current = {"taxlabels": taxa}
        elif command == "taxlabels":
            taxa = taxa_by_title[_title(current.get("title", ""), source)] = rest
        elif command == "link" and (linked := re.search(r"(?i)\btaxa\s*=\s*(\S+)", rest)):
            current["taxlabels"] = taxa_by_title.get(_title(linked[1], source), taxa)
        elif command == "matrix" and current.get("begin", "") in ("data", "characters"):
            blocks.append(current)
        elif command in _ASSUMPTION:
            has_assumptions |= bool(re.search(_ASSUMPTION[command], rest, re.IGNORECASE | re.DOTALL))
        current[command] = rest.strip().lower() if command == "begin" else rest
    if not blocks:
        raise InputError("It has no DATA or CHARACTERS block with a MATRIX. Check that this is not the tree file.")
    if (len(blocks) > 1 and block is None) or block not in (None, *range(1, len(blocks) + 1)):
        raise InputError(f"Its matrices are numbered from 1 to {len(blocks)}. Choose one with block= (--block).")
    try:
        matrix = _read_block(blocks[int(block or 1) - 1], source, name)
    except InputError as error:
        hint = " In NEXUS [01] is a comment: write several states as (01)." if _SQUARE_CELL.search(text) else ""
        raise InputError(f"{error}{hint}") from None
    return replace(matrix, notes=(shared.IGNORED,) * has_assumptions)


def _title(text: str, source: MaskedText) -> str:
    return plain_name(source.label(text.strip())).casefold()


def _options(text: str, source: MaskedText) -> dict[str, str]:
    return {key.lower(): source.label(value) for key, value in _OPTION.findall(text)}


def _alphabet(form: dict[str, str]) -> Alphabet:
    kind, symbols = form.get("datatype", "standard").lower(), shared.expand(form.get("symbols", ""))
    equate: dict[str, str] = {}
    if kind in ("dna", "rna", "nucleotide"):
        symbols, equate = shared.NUCLEOTIDES + symbols, shared.IUPAC
    elif kind == "protein":
        symbols, equate = shared.AMINO_ACIDS + symbols, {"B": "{DN}", "Z": "{EQ}", "X": "?"}
    elif kind not in ("standard", "restriction") or "tokens" in form:
        what = "TOKENS" if kind == "standard" else f"DATATYPE={kind}"
        raise InputError(f"Its matrix has {what}. Export the discrete characters alone, with one symbol for a state.")
    return Alphabet(
        symbols or shared.DIGITS,
        form.get("missing", "?"),
        form.get("gap", "" if form.get("missing") == "-" else "-"),
        form.get("matchchar", ""),
        equate | dict(_EQUATION.findall(form.get("equate", ""))),
        "respectcase" in form,
    )


def _read_block(block: dict[str, str], source: MaskedText, name: str) -> CharacterMatrix:
    form, size = _options(block.get("format", ""), source), _options(block.get("dimensions", ""), source)
    if not all(re.fullmatch(r"\d{1,9}", count) for count in (size.get("nchar", ""), size.get("ntax", "0"))):
        raise InputError("Its matrix has no size. Add a line such as DIMENSIONS NTAX=20 NCHAR=93; above it.")
    alphabet, width, text = _alphabet(form), int(size["nchar"]), block["matrix"]
    shared.check_size(shared.count_marks(text))
    known = [source.label(word) for word in block["taxlabels"].split()]
    n_taxa = int(size["ntax"]) if "ntax" in size else len(known) or None
    is_transposed = form.get("transpose", "no").lower() != "no"
    is_unlabelled = "nolabels" in form or form.get("labels", "").lower() == "no"
    rows: Rows
    if (is_transposed or is_unlabelled) and not known:
        raise InputError("Its matrix does not name the taxa. Add TAXLABELS, or export it with a name on each row.")
    if is_unlabelled:
        if "interleave" in form or len(cells := shared.split_cells(text)) != width * len(known):
            raise InputError("Its unlabelled matrix is interleaved or of the wrong size. Export it with labels.")
        rows = {
            taxon: cells[row :: len(known)] if is_transposed else cells[row * width : (row + 1) * width]
            for row, taxon in enumerate(known)
        }
    elif is_transposed:
        by_character = shared.read_rows(text, len(known), alphabet, source.label)
        rows = dict(zip(known, map(list, zip(*by_character.values(), strict=True)), strict=False))
        shared.check_widths(rows, width, alphabet)
    else:
        rows = shared.read_rows(text, width, alphabet, source.label, known)
    shared.check_count(rows, n_taxa, known if block["begin"] == "characters" else ())
    return shared.from_rows(rows, _columns(block, width, alphabet, source), alphabet, name)


def _columns(block: dict[str, str], width: int, alphabet: Alphabet, source: MaskedText) -> list[Character]:
    def words(text: str) -> tuple[str, ...]:
        return tuple(source.label(word).replace("_", " ").strip() for word in text.split())

    labels = dict(enumerate(words(block.get("charlabels", "")), 1))
    states: dict[int, tuple[str, ...]] = {}
    for command in ("statelabels", "charstatelabels"):
        for number, rest in re.findall(r"(?:^|,)\s*(\d{1,9})\b([^,]*)", block.get(command, "")):
            if command == "charstatelabels":
                label, _, rest = rest.partition("/")
                labels[int(number)] = " ".join(words(label))
            states[int(number)] = words(rest)
    symbols = tuple(alphabet.fold(alphabet.symbols))
    return [
        Character(column.name, labels.get(number, ""), symbols, states.get(number, ()))
        for number, column in enumerate(numbered(width), 1)
    ]
