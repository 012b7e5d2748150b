"""Writing tables, and any other file, whole or not at all."""

import pandas as pd

from phylocause.graphs.files import FilePath, replacing

__all__ = ["FilePath", "replacing", "write_csv"]


def write_csv(table: pd.DataFrame, path: FilePath) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    with replacing(path) as scratch:
        table.map(as_text).rename(columns=as_text).to_csv(scratch, index=False, encoding="utf-8-sig")
