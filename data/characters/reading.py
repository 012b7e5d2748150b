"""Read a character matrix in any format."""

from os import PathLike
from pathlib import PurePath

import pandas as pd

from phylocause.data.characters import table
from phylocause.data.characters.matrix import CharacterMatrix
from phylocause.data.characters.nexus import parse_nexus
from phylocause.data.characters.tnt import XREAD, parse_tnt
from phylocause.data.files import FilePath, decode, file_name, read_bytes
from phylocause.data.grids import is_workbook, read_grid
from phylocause.graphs.errors import InputError, warn
from phylocause.graphs.nexus import is_nexus

type MatrixLike = CharacterMatrix | pd.DataFrame | FilePath


def read_characters(path: MatrixLike, *, sheet: str | int | None = None, block: int | None = None) -> CharacterMatrix:
    """Read NEXUS, TNT, delimited text, a workbook or a DataFrame, with a row for each taxon.

    Args:
        sheet: A workbook's sheet, by name or by number from 1.
        block: Which of a NEXUS file's several matrices, from 1.
    """
    if isinstance(path, CharacterMatrix):
        return path
    if not isinstance(path, pd.DataFrame | str | PathLike):
        raise InputError(f"A character matrix is a file or a DataFrame with named rows, not a {type(path).__name__}.")
    matrix = table.from_frame(path) if isinstance(path, pd.DataFrame) else _read_file(path, sheet, block)
    for note in matrix.notes:
        warn(note)
    return matrix


def _read_file(path: FilePath, sheet: str | int | None, block: int | None) -> CharacterMatrix:
    content, name = read_bytes(path), file_name(path)
    text = "" if is_workbook(content) else decode(content, name).replace("\r\n", "\n").replace("\r", "\n")
    is_table = not (is_nexus(text) or XREAD.search(text, 0, 100_000))
    grid = read_grid(path, table.may_be_taxon, sheet) if is_table else None
    try:
        if grid is not None:
            return table.from_grid(grid, name)
        return parse_nexus(text, name, block) if is_nexus(text) else parse_tnt(text, name)
    except InputError as error:
        raise InputError(f"Cannot read '{name}'. {error}") from None


def has_matrix_suffix(path: object) -> bool:
    suffix = PurePath(str(path).lower().removesuffix(".gz")).suffix
    return suffix in (".nex", ".nexus", ".nxs", ".tnt", ".ss")
