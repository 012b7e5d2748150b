"""3D Slicer's markups, one specimen to a file. RAS and LPS differ by a rotation, so either gives the same shape."""

import csv
import json
import re

import numpy as np

from phylocause.data.shapes.formats.records import CUT_SHORT, Content, Record, numbers
from phylocause.graphs.errors import InputError

FCSV = re.compile(r'^[ \t"]*#\s*(?:Markups fiducial|columns\s*=)', re.IGNORECASE | re.MULTILINE)
_SETTING = re.compile(r"^#\s*(\w+)\s*=\s*(.*)", re.MULTILINE)
_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_NOT_PLACED = ("0", "3")
_MILLIMETRES = {"um": 0.001, "cm": 10.0, "m": 1000.0}


def read_fcsv(text: str, file: str) -> Content:
    # Slicer can leave a carriage return inside a row.
    text = text.replace("\r", "" if "\n" in text else "\n")
    settings = {key.lower(): value.rstrip(" \t,") for key, value in _SETTING.findall(text)}
    columns = [column.strip().lower() for column in settings.get("columns", _COLUMNS).split(",")]
    lines = [line for line in text.split("\n") if line.strip(" \t,") and not line.lstrip('" \ufeff').startswith("#")]
    try:
        rows = [next(csv.reader([line], skipinitialspace=True)) for line in lines]
    except csv.Error as error:
        raise InputError(f"Cannot read '{file}': {error}. Save it again from Slicer.") from None
    if not rows or not {"x", "y", "z"} <= set(columns):
        raise InputError(f"'{file}' holds no points. Place them in Slicer, and save it again.")
    places = [columns.index(axis) for axis in "xyz"]
    if short := [number for number, row in enumerate(rows, 1) if len(row) <= max(places) + (len(columns) > 4)]:
        raise InputError(f"In '{file}', the row of point {short[0]} ends early, or has no commas. {CUT_SHORT}")
    points = numbers([row[place] for row in rows for place in places], f"'{file}'").reshape(-1, 3)
    points[[len(row) == len(columns) + 2 and row[-2] in _NOT_PLACED for row in rows]] = np.nan
    labels = tuple(dict(zip(columns, row, strict=False)).get("label", "") for row in rows)
    system = settings.get("coordinatesystem", "0")
    facts = {"coordinate_system": {"0": "RAS", "1": "LPS"}.get(system, system)}
    return Content([Record("", points, facts, point_names=labels)])


def read_markups(text: str, file: str) -> Content:
    """Lists of points come first, and then curves."""
    try:
        markups = json.loads(text.lstrip("\ufeff"))["markups"]
        lists = [markup for markup in markups if markup.get("type", "Fiducial") == "Fiducial"]
        curves = [markup for markup in markups if "Curve" in markup.get("type", "")]
        chosen = lists + curves
        points = np.concatenate([_positions(markup) for markup in chosen])
        labels = tuple(str(point.get("label", "")) for markup in chosen for point in markup["controlPoints"])
    except json.JSONDecodeError as error:
        raise InputError(f"'{file}' is not valid JSON at line {error.lineno}: {error.msg}. {CUT_SHORT}") from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError(f"'{file}' is not a whole Slicer markups file with points in it. {CUT_SHORT}") from None
    lengths = tuple(len(curve["controlPoints"]) for curve in curves)
    facts = {"coordinate_system": chosen[0].get("coordinateSystem", "LPS")}
    return Content([Record("", points, facts, curves=lengths, point_names=labels)])


def _positions(markup: dict) -> np.ndarray:
    placed = [
        point["position"] if point.get("positionStatus", "defined") == "defined" else [np.nan] * 3
        for point in markup["controlPoints"]
    ]
    unit = np.ravel(markup.get("coordinateUnits", "mm"))[0]  # a word, or its code, scheme and meaning
    return np.array(placed, float).reshape(len(placed), 3) * _MILLIMETRES.get(str(unit), 1.0)
