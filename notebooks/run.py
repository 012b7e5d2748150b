"""Run the lessons that are named, and store their outputs. A cell that fails, or a slow lesson, gives exit code 1."""

import sys
import time

import nbformat
from nbclient import NotebookClient

MOST_SECONDS = 120

slow = []
for path in sys.argv[1:]:
    lesson, start = nbformat.read(path, as_version=4), time.perf_counter()
    NotebookClient(lesson, timeout=MOST_SECONDS, record_timing=False, coalesce_streams=True).execute()
    seconds = time.perf_counter() - start
    nbformat.write(lesson, path)
    print(f"{seconds:4.0f} s  {path}", flush=True)
    if seconds > MOST_SECONDS:
        slow.append(path)
if slow:
    sys.exit(f"Over {MOST_SECONDS} seconds: {', '.join(slow)}")
