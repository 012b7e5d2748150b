"""Morphologika's files, which are sections under bracketed headings."""

import re

from phylocause.data.shapes.formats.records import CUT_SHORT, Content, Record, count, filled_lines, point_rows
from phylocause.data.shapes.landmarks import point_indices, require_equal_counts
from phylocause.graphs.errors import InputError

START = re.compile(r"^[^\S\n]*\[(?:individuals|rawpoints)\]", re.IGNORECASE | re.MULTILINE)
_HEADING = re.compile(r"^[ \t\ufeff]*\[([A-Za-z ]+)\]", re.MULTILINE)


def read_morphologika(text: str, file: str) -> Content:
    parts = _HEADING.split(text.replace("\r\n", "\n").replace("\r", "\n"))[1:]
    marked = {heading.lower(): filled_lines(body) for heading, body in zip(parts[::2], parts[1::2], strict=True)}
    sections = {heading: [line for line in lines if line[0] != "'"] for heading, lines in marked.items()}
    for heading in ("individuals", "landmarks", "rawpoints"):
        if not sections.get(heading):
            raise InputError(f"'{file}' has no section [{heading}], which Morphologika needs. {CUT_SHORT}")
    n, p = (count(sections[heading][0], f"In '{file}', [{heading}]") for heading in ("individuals", "landmarks"))
    lines, marks = sections["rawpoints"], [at for at, line in enumerate(marked["rawpoints"]) if line[0] == "'"]
    commented = [marked["rawpoints"][at][1:].strip() for at in marks]
    names = sections.get("names") or (commented if len(commented) == n else [])

    if len(lines) != n * p:
        if len(marks) == n:
            ends = [*marks[1:], len(marked["rawpoints"])]
            counts = [end - at - 1 for at, end in zip(marks, ends, strict=True)]
            require_equal_counts(names if len(names) == n else commented, counts, f"'{file}'")
        last = len(lines) // max(p, 1)
        name = f"'{names[last]}'" if last < len(names) else f"number {last + 1}"
        fault = f"ends within specimen {name}. {CUT_SHORT}" if last < n else "has more. Correct those counts."
        raise InputError(f"'{file}' announces {n} specimens of {p} points, but {fault}")
    if len(names) not in (0, n):
        raise InputError(f"'{file}' has {len(names)} names for {n} specimens. Give each one a line under [names].")
    records = [
        Record(name, point_rows(lines[i * p : (i + 1) * p], f"In '{file}', specimen '{name or i + 1}'"), labels)
        for i, (name, labels) in enumerate(zip(names or [""] * n, _labels(sections, n, file), strict=True))
    ]
    wireframe = None
    if sections.get("wireframe"):
        pairs = point_rows(sections["wireframe"], f"The wireframe of '{file}'")[:, -2:]
        wireframe = point_indices(pairs, p, "[wireframe]") + 1
    return Content(records, wireframe)


def _labels(sections: dict[str, list[str]], n: int, file: str) -> list[dict[str, str]]:
    def split(line: str) -> list[str]:
        return line.split("\t" if "\t" in line else None)

    headers = [header for line in sections.get("labels", []) for header in split(line)]
    rows = list(map(split, sections.get("labelvalues", []))) or [[""] * len(headers)] * n
    if len(headers) == 1:
        rows = [[" ".join(row)] for row in rows]
    if len(rows) != n or any(len(row) != len(headers) for row in rows):
        raise InputError(f"[labelvalues] in '{file}' needs {n} rows of {len(headers)} values. Write NA for a gap.")
    labels = [dict(zip(headers, row, strict=True)) for row in rows]
    if cells := " ".join(sections.get("groups", [])).split():
        sizes = [count(size, f"In '{file}', a size in [groups]") for size in cells[1::2]]
        if sum(sizes) != n or len(cells) % 2:
            raise InputError(f"[groups] in '{file}' must pair names with sizes that add up to {n}.")
        groups = [name for name, size in zip(cells[::2], sizes, strict=True) for _ in range(size)]
        labels = [{"group": group} | own for group, own in zip(groups, labels, strict=True)]
    return labels
