"""Make a file beyond each limit, and read it in a process with capped CPU time and memory. Exits 1 unless refused."""

import gzip
import io
import resource
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import h5netcdf
import openpyxl
from PIL import Image

SECONDS, BYTES = 15, 3 << 30
MEGA = 1_000_000
NEXUS = b"#NEXUS begin data; dimensions nchar=2; matrix\na "
READ = """
import resource, shutil, sys, time
import phylocause as pc
tree = lambda: pc.read_trees(sys.argv[1])
table = lambda: pc.read(sys.argv[2], sys.argv[1])
graph = lambda: pc.dag(open(sys.argv[1]).read())
fit = lambda: pc.load(sys.argv[1])
matrix = lambda: pc.read_characters(sys.argv[1])
landmarks = lambda: pc.read_landmarks(sys.argv[1])
png = lambda: pc.compactness(shutil.copy(sys.argv[1], sys.argv[1] + ".png"))
tiff = lambda: pc.compactness(shutil.copy(sys.argv[1], sys.argv[1] + ".tif"))
try:
    {}()
except pc.InputError as error:
    print(f"{{time.process_time():.1f}} s, {{resource.getrusage(0).ru_maxrss // 1024}} MB: {{error}}")
"""


def packed(piece, millions, start=b""):
    """gzip's members can be joined, so one serves for every million pieces."""
    return gzip.compress(start) + gzip.compress(piece * MEGA) * millions


def workbook(*places):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for place in places:
        book.active[place] = "a"
    book.save(content)
    return content.getvalue()


def swollen_workbook():
    content = io.BytesIO(workbook("A1"))
    with (
        zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/padding.xml", "w") as part,
    ):
        for _ in range(1001):
            part.write(b" " * MEGA)
    return content.getvalue()


def swollen_fit():
    content = io.BytesIO()
    with h5netcdf.File(content, "w") as file:
        group = file.create_group("phylocause")
        group.dimensions = {"byte": 10**11}
        group.create_variable("facts", ("byte",), "u1", chunks=(MEGA,))
    return content.getvalue()


def blank_image(kind, **options):
    content = io.BytesIO()
    Image.new("1", (14_000, 14_000)).save(content, kind, **options)
    return content.getvalue()


def sparse_matrix():
    return b"xread 5000000 5000\n" + b"".join(b"&[num]\nt%d %s\n" % (row, b"0" * 1000) for row in range(5000))


def names(letter, count, between=" + "):
    return between.join(f"{letter}{number}" for number in range(count))


CASES = {
    "gzip of 20 GB": ("tree", lambda: packed(b" ", 20_000)),
    "6 million tips": ("tree", lambda: packed(b"(a,", 6)),
    "60 million nodes": ("tree", lambda: packed(b",", 60, b"(")),
    "2 million trees": ("tree", lambda: packed(b"(a,b);", 2)),
    "60 million cells": ("table", lambda: packed(b"a,1,2\n", 20, b"species,x,y\n")),
    "ragged table": ("table", lambda: f"species,{names('x', 10_000, ',')}\n".encode() + b"a,1\n" * 10_000),
    "workbook of 1 GB": ("table", swollen_workbook),
    "a cell in a sheet's last corner": ("table", lambda: workbook("A1", "XFD1048576")),
    "200 million cells in NEXUS": ("matrix", lambda: packed(b"01", 100, NEXUS) + gzip.compress(b"; end;")),
    "25 billion cells left out of TNT's blocks": ("matrix", sparse_matrix),
    "50 million landmarks": ("landmarks", lambda: packed(b"1 2\n", 50, b"LM=50000000\n")),
    "PNG of 196 million pixels": ("png", lambda: blank_image("PNG")),
    "the same in TIFF": ("tiff", lambda: blank_image("TIFF", compression="tiff_deflate")),
    "2 MB of graph": ("graph", lambda: b"a -> b;" * 300_000),
    "6,000 nodes": ("graph", lambda: names("x", 6000, ";").encode()),
    "4 million arrows": ("graph", lambda: f"{names('x', 2000)} -> {names('y', 2000)}".encode()),
    "the same in DOT": ("graph", lambda: f"dag {{ {names('x', 2000, ',')} -> {names('y', 2000, ',')} }}".encode()),
    "20,000 predictors": ("graph", lambda: f"y ~ {names('x', 20_000)}".encode()),
    "400 million products": ("graph", lambda: f"y ~ ({names('x', 20_000)}) * ({names('z', 20_000)})".encode()),
    "saved fit of 100 GB": ("fit", swollen_fit),
}


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))


def is_refused(case, folder):
    reader, make = CASES[case]
    (folder / "input").write_bytes(make())
    (folder / "tree").write_text("((a:1,b:1):1,c:2);")
    command = [sys.executable, "-c", READ.format(reader), folder / "input", folder / "tree"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
    print(f"{case}: {done.stdout.strip()[:150] or done.stderr[-300:] or 'not refused'}", flush=True)
    return any(words in done.stdout for words in ("the limit", "the most that", "at most", "times its size"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(sum(not is_refused(case, Path(folder)) for case in CASES) > 0)
