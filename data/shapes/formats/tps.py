"""The files of tpsDig and its relatives."""

import re
from pathlib import PureWindowsPath

import numpy as np

from phylocause.data.shapes.formats.records import (
    CUT_SHORT,
    Content,
    Record,
    count,
    filled_lines,
    numbers,
    point_rows,
)
from phylocause.graphs.errors import InputError

START = re.compile(r'^[ \t\ufeff"]*LM3?[ \t]*=', re.IGNORECASE | re.MULTILINE)
_KEY = re.compile(r'^[ \t"]*([A-Za-z][A-Za-z0-9]*)[ \t]*=(.*)', re.MULTILINE)
_AFTER_POINTS = ("ID", "IMAGE", "SCALE")
_POINT = re.compile(r"^[ \t]*-?[\d.,]+[ \t,;]+-?[\d.]", re.MULTILINE)


def read_tps(text: str, file: str) -> Content:
    before, *chunks = START.split(text.replace("\r\n", "\n").replace("\r", "\n"))
    if early := [key.upper() for key, _ in _KEY.findall(before) if key.upper() in _AFTER_POINTS]:
        raise InputError(f"'{file}' has {early[0]}= before the first LM=. Put it after the points of its specimen.")
    records, is_outlined = zip(*(_record(chunk, place, file) for place, chunk in enumerate(chunks, 1)), strict=True)
    notes = (f"The outlines in '{file}' were skipped, as their points do not correspond.",) * any(is_outlined)
    return Content(list(records), notes=notes)


def _record(chunk: str, place: int, file: str) -> tuple[Record, bool]:
    parts = _KEY.split(f"LM={chunk}")[1:]
    entries = [(parts[i].upper(), parts[i + 1].strip(' \t,;"\x1a'), parts[i + 2]) for i in range(0, len(parts), 3)]
    keys = {key: value for key, value, _ in entries if value}
    stated, *beside = entries[0][1].split(maxsplit=1) or [""]
    name = keys.get("ID") or "".join(beside) or PureWindowsPath(keys.get("IMAGE", "")).stem
    where = f"In '{file}', specimen " + (f"'{name}'" if name else f"number {place}")

    runs, section = [], "LM"
    for key, value, body in entries:
        section = key if key in ("CURVES", "OUTLINES") else section
        if key == "LM" or (key == "POINTS" and section != "OUTLINES"):
            wanted = count(stated if key == "LM" else value, f"{where}: {key}")
            lines = [line for line in filled_lines(body) if not line.startswith("#")]
            if len(lines) != wanted:
                advice = CUT_SHORT if len(lines) < wanted else "Correct the count."
                raise InputError(f"{where} announces {wanted} points with {key}=, but has {len(lines)}. {advice}")
            runs.append(point_rows(lines, where))
        elif key in _AFTER_POINTS and _POINT.search(body):
            raise InputError(f"{where} has points after '{key}={value}'. Start each specimen with a line LM=.")
    if len(runs) - 1 < count(keys.get("CURVES", "0"), f"{where}: CURVES"):
        raise InputError(f"{where} announces {keys['CURVES']} curves, but has {len(runs) - 1}. {CUT_SHORT}")
    filled = [run for run in runs if len(run)]
    if len({run.shape[1] for run in filled}) != 1:
        raise InputError(f"{where} has no points, or mixes 2D with 3D. Digitise it, or remove it.")
    scale = float(numbers([keys["SCALE"]], where)[0]) if "SCALE" in keys else None
    labels = {key.lower(): keys[key] for key in ("IMAGE", "COMMENT") if key in keys}
    return Record(name, np.concatenate(filled), labels, scale, tuple(map(len, runs[1:]))), "OUTLINES" in keys
