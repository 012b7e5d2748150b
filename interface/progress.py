"""Progress bars."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from phylocause.inference.jit import CACHE
from phylocause.inference.settings import Progress


@contextmanager
def progress_bars(wanted: bool | None, kernel: str) -> Iterator[Progress]:
    """One bar for each stage. By default they show in a terminal or a notebook, for stages that take a while."""
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules if wanted is None else wanted):
        yield lambda stage, done, total: None
        return
    if not any(CACHE.rglob(f"*{kernel}*")):
        print("Compiling the sampler. This takes about half a minute, on the first run only.", file=sys.stderr)
    bars: dict[str, tqdm] = {}
    lock = threading.Lock()

    def show(stage: str, done: float, total: float) -> None:
        with lock:
            if stage not in bars:
                for bar in bars.values():
                    bar.close()
                layout = "{desc:15} {percentage:3.0f}%|{bar:30}| {elapsed}, {remaining} left"
                bars[stage] = tqdm(desc=stage, total=total, delay=0 if wanted else 1, bar_format=layout)
            bars[stage].total = total
            bars[stage].update(done - bars[stage].n)

    try:
        yield show
    finally:
        for bar in bars.values():
            bar.close()
