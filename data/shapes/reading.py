"""From a file, a folder or a table to checked landmarks."""

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from phylocause.data.files import FilePath, decode, file_name, read_bytes
from phylocause.data.shapes.formats import morphologika, nts, slicer, tables, tps
from phylocause.data.shapes.formats.records import Content, Record
from phylocause.data.shapes.landmarks import SIZE_KNOWN, Landmarks, clean_columns, require_equal_counts
from phylocause.data.tables import from_frame
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.limits import MOST_LANDMARK_LINES, check_limit

# A folder is read for the first of these kinds that it holds.
_KINDS = (".tps", ".mrk.json", ".fcsv", ".nts", ".dta", ".csv", ".tsv", ".txt")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_NINES = re.compile(r"-?9{3,}(\.9+)?")
_EXAMPLES = Path(__file__).parent.parent / "examples"


def read_landmarks(
    path: FilePath | Iterable[FilePath] | pd.DataFrame,
    *,
    table: pd.DataFrame | FilePath | None = None,
    scale: bool = True,
    dimensions: int | None = None,
    sheet: str | int | None = None,
) -> Landmarks:
    """Read TPS, NTS, Morphologika, 3D Slicer or a table, from a file, a list of files, a folder or a DataFrame.

    Args:
        path: The content decides the format. A curve's points follow the fixed ones.
        table: Further columns, such as species, in rows that name the specimens.
        scale: Whether to multiply each specimen by its SCALE, if it has one.
        dimensions: 2 or 3, for a file that does not say.
        sheet: A workbook's sheet.
    """
    if dimensions not in (None, 2, 3):
        raise InputError(f"`dimensions` must be 2 or 3, not {dimensions!r}.")
    if isinstance(path, pd.DataFrame):
        source, notes = "the table", list[str]()
        contents = {"": tables.read_coordinate_table(from_frame(path), dimensions)}
    else:
        files, notes = _files(path)
        source = f"'{file_name(path)}'" if isinstance(path, str | os.PathLike) else f"{len(files)} files"
        contents = {str(file): _read_file(file, dimensions, sheet) for file in files}
    for file, content in contents.items():
        notes += content.notes
        _name_records(content.records, _stem(file), is_only_file=len(contents) == 1)
    records = [record for content in contents.values() for record in content.records]
    wireframe = next((own.wireframe for own in contents.values() if own.wireframe is not None), np.zeros((0, 2), int))
    if dimensions and (axes := records[0].points.shape[1]) != dimensions:
        raise InputError(f"The points in {source} have {axes} coordinates, but `dimensions` is {dimensions}.")
    landmarks = _assemble(records, wireframe, source, scale, notes).noted(*notes)
    return landmarks if table is None else landmarks.with_table(table)


def example_landmarks() -> Landmarks:
    """Eight midline landmarks on 167 skulls of gorillas, chimpanzees and orangutans, with `species` and `sex`.

    O'Higgins & Dryden 1993, J. Hum. Evol. 24:183. Data from the R package shapes 1.2.7 (GPL-2).
    """
    landmarks = read_landmarks(_EXAMPLES / "apes.csv")
    ring = np.array([1, 6, 5, 4, 3, 2, 8, 7])
    source = "the bundled ape skulls (O'Higgins & Dryden 1993)"
    return dataclasses.replace(landmarks, wireframe=np.column_stack([ring, np.roll(ring, -1)]), source=source)


def _files(path: FilePath | Iterable[FilePath]) -> tuple[list[Path], list[str]]:
    given = list(path) if isinstance(path, Iterable) and not isinstance(path, str) else [path]
    if not given or not all(isinstance(own, str | os.PathLike) for own in given):
        raise InputError("Give the path of a file or folder, a list of files, or a DataFrame.")
    files = [Path(own).expanduser() for own in given]
    if len(files) > 1 or not files[0].is_dir():
        return files, []
    inside = sorted((file for file in files[0].iterdir() if not file.name.startswith(".")), key=_natural)
    kinds = [own for kind in _KINDS if (own := [file for file in inside if file.name.lower().endswith(kind)])]
    if not kinds:
        raise InputError(f"The folder '{path}' has no file that ends in {listing(_KINDS, 9)}.")
    stems = set(map(_stem, kinds[0]))
    # Slicer's two formats may each hold some of a study's specimens.
    more = [file for file in inside if file.suffix.lower() == ".fcsv" and _stem(file) not in stems]
    chosen = sorted(kinds[0] + more * kinds[0][0].name.lower().endswith(".json"), key=_natural)
    skipped = [file.name for own in kinds[1:] for file in own if file not in set(chosen)]
    return chosen, [f"In '{files[0].name}', {listing(skipped)} is of another kind and was skipped."] * bool(skipped)


def _natural(file: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", file.name.casefold())]


def _stem(file: FilePath) -> str:
    return re.sub(r"(\.mrk)?\.[^.]+(\.gz)?$", "", Path(file).name, flags=re.IGNORECASE)


def _read_file(file: Path, dimensions: int | None, sheet: str | int | None) -> Content:
    if file.suffix.lower() not in _WORKBOOKS:
        text = decode(read_bytes(file), file.name)
        lines = max(map(text.count, "\r\n"))
        check_limit(lines, MOST_LANDMARK_LINES, f"'{file.name}'", "lines", "Keep fewer points, or split the file.")
        head = text[:20_000].replace("\r", "\n")
        if head.lstrip("\ufeff \t\n").startswith("{"):
            return slicer.read_markups(text, file.name)
        if slicer.FCSV.search(head) or file.suffix.lower() == ".fcsv":
            return slicer.read_fcsv(text, file.name)
        if morphologika.START.search(head):
            return morphologika.read_morphologika(text, file.name)
        if tps.START.search(head):
            return tps.read_tps(text, file.name)
        if file.suffix.lower() in (".nts", ".dta") or re.search(r"(?im)^[ \t]*1\s+\d+\w?\s+\d+\w?\s.*dim *=", head):
            return nts.read_nts(text, file.name, dimensions)
    return tables.read_coordinate_file(file, dimensions, sheet)


def _name_records(records: list[Record], stem: str, *, is_only_file: bool) -> None:
    """tpsDig numbers the specimens of every file from 0, so among several files a number is no name."""
    for place, record in enumerate(records, 1):
        if not record.name or (record.name.isdigit() and not is_only_file):
            own = record.name or str(place)
            record.name = (stem or own) if len(records) == 1 else own if is_only_file else f"{stem} {own}"


def _assemble(records: list[Record], wireframe: np.ndarray, source: str, scale: bool, notes: list[str]) -> Landmarks:
    names = _distinct_names(records, notes)
    require_equal_counts(names, [len(record.points) for record in records], source)
    require_equal_counts(names, [record.points.shape[1] for record in records], source, "axes")
    first = records[0]
    if odd := [name for name, record in zip(names, records, strict=True) if record.curves != first.curves]:
        raise InputError(f"In {source}, the curves of {listing(odd)} differ in length from those of '{names[0]}'.")
    coordinates = np.array([record.points for record in records])
    notes += _order_points(coordinates, records, names)
    notes += _mark_missing(coordinates, names)
    unscaled = _apply_scales(coordinates, records, names, notes) if scale else ()
    unscaled += tuple(name for name, own in zip(names, records, strict=True) if own.labels.get(SIZE_KNOWN) == "no")

    headers = dict.fromkeys(header for record in records for header in record.labels)
    raw = {header: pd.Series([record.labels.get(header, "") for record in records], dtype=object) for header in headers}
    verbatim: dict[str, list] = {header: raw.pop(header).tolist() for header in ("image", "comment") if header in raw}
    table, remarks = clean_columns(raw, pd.Index(names, name="specimen"))
    notes += remarks
    if any(record.scale is not None for record in records):
        verbatim["scale"] = [np.nan if record.scale is None else record.scale for record in records]
    ends = len(first.points) - sum(first.curves) + np.cumsum(first.curves, dtype=int)
    inner = [point for end, size in zip(ends, first.curves, strict=True) for point in range(end - size + 2, end)]
    return Landmarks(
        coordinates=coordinates,
        table=table.assign(**verbatim),
        wireframe=wireframe,
        source=source,
        point_names=first.point_names,
        sliders=np.array(inner, int)[:, None] + [-1, 0, 1],
        unscaled=unscaled,
    )


def _distinct_names(records: list[Record], notes: list[str]) -> list[str]:
    counts = Counter(record.name for record in records)
    if len(counts) == len(records):
        return list(counts)
    names, seen = [], Counter[str]()
    for record in records:
        record.labels["name"], name = record.name, record.name
        while name in counts and (counts[record.name] > 1):
            seen[record.name] += 1
            name = f"{record.name} ({seen[record.name]})"
        names.append(name)
    repeated = listing(name for name, count in counts.items() if count > 1)
    notes.append(f"Several specimens are named {repeated}. Each was numbered, and the column 'name' keeps the name.")
    return names


def _order_points(coordinates: np.ndarray, records: list[Record], names: list[str]) -> list[str]:
    """Points that have the first specimen's labels in another order are put into its order."""
    wanted, moved = records[0].point_names, []
    for points, record, name in zip(coordinates, records, names, strict=True):
        if record.point_names != wanted and set(record.point_names) == set(wanted) and len(set(wanted)) == len(wanted):
            place = {label: at for at, label in enumerate(record.point_names)}
            points[:] = points[[place[label] for label in wanted]]
            moved.append(name)
    return [f"The points of {listing(moved)} were put in the order of '{names[0]}', by their labels."] * bool(moved)


def _mark_missing(coordinates: np.ndarray, names: list[str]) -> list[str]:
    """A code counts only where all of a point's coordinates have it."""
    notes = []
    level = np.unique(coordinates[(coordinates == coordinates[..., :1]).all(axis=2), 0]).tolist()
    at_origin = (coordinates == 0).all(axis=2)
    if (odd := (at_origin & ~at_origin.all(axis=0)).any(axis=1)).any():
        notes.append(f"Points at 0 in {listing(np.array(names)[odd])} were taken as real. Write NA if missing.")
    for code in [*(own for own in level if _NINES.fullmatch(f"{own:.12g}")), -1]:
        coded = (coordinates == code).all(axis=2)
        if not coded.any():
            continue
        others, where = coordinates[~coded], listing(np.array(names)[coded.any(axis=1)])
        # Among whole numbers of either sign, -1 -1 is as likely a place as any.
        if code == -1 and (others < 0).any() and not (others % 1 > 0).any():
            notes.append(f"Points at -1 in {where} were taken as real, as others are negative. Write NA if missing.")
        else:
            coordinates[coded] = np.nan
            notes.append(f"Points at {code:.12g} were read as missing, in {where}.")
    coordinates[np.isnan(coordinates).any(axis=2)] = np.nan
    return notes


def _apply_scales(
    coordinates: np.ndarray, records: list[Record], names: list[str], notes: list[str]
) -> tuple[str, ...]:
    scales = np.array([np.nan if record.scale is None else record.scale for record in records])
    is_known = np.isfinite(scales) & (scales > 0)
    coordinates *= np.where(is_known, scales, 1.0)[:, None, None]
    if is_known.all() or not is_known.any():
        return ()
    unscaled = tuple(np.array(names)[~is_known].tolist())
    notes.append(
        f"SCALE is missing or not positive for {listing(unscaled)}, though other specimens have one. The shape is "
        "unaffected, but the size counts as unknown. Add the scale to the file."
    )
    return unscaled
