"""Independent tasks, such as trees, folds, resamples or simulations, all go through here."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from phylocause.graphs.errors import InputError, warn
from phylocause.inference.settings import Progress

# A process takes seconds to load the samplers, so work that would end sooner than this stays in the caller's.
_WORTH_PROCESSES = 8.0
_MOST_ATTEMPTS = 3


@dataclass(frozen=True)
class _Place:
    client: Any = None
    folder: Path | None = None
    most_cores: int | None = None


_HERE = _Place()
_PLACE: ContextVar[_Place] = ContextVar("place", default=_HERE)


@contextmanager
def parallel(scheduler: str | None = None, *, resume: str | PathLike[str] | None = None) -> Iterator[None]:
    """Say where the batches within a `with` block run: trees, models, folds, resamples and simulations.

    Args:
        scheduler: A Dask scheduler's address. By default, batches use this machine's cores.
        resume: A folder that keeps each finished part. Run again with the same seed, a batch does only the rest.
    """
    with ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(_connect(scheduler))
        stack.callback(_PLACE.reset, _PLACE.set(_Place(client, None if resume is None else Path(resume).expanduser())))
        yield


def threads(cores: int) -> int:
    """Within a batch, no more than it was given; and a worker has one."""
    return min(cores, _PLACE.get().most_cores or cores)


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A cluster needs Dask. Install it with: pip install 'phylocause[dask]'.") from None
    try:
        return Client(scheduler)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at '{scheduler}'. Check the address.") from None


def run_all[Task, Answer](
    work: Callable[[Task], Answer],
    tasks: Sequence[Task],
    *,
    cores: int | None = None,
    in_threads: bool = False,
    progress: Progress | None = None,
    stage: str = "",
) -> list[Answer]:
    """Each task carries its own seed, so that where it runs changes nothing.

    Use `in_threads` for work that is spent in compiled code. To be resumed, `work` and the tasks must pickle.
    """
    import joblib

    place, answers, shelf = _PLACE.get(), dict[int, Answer](), None
    if place.folder:
        from phylocause.inference.shelf import Shelf

        shelf = Shelf(place.folder, work, tasks)
        answers = shelf.finished()

    def keep(number: int, answer: Answer) -> None:
        if getattr(answer, "interrupted", False):  # a fit took the Ctrl-C that was meant for the whole batch
            raise KeyboardInterrupt
        answers[number] = answer
        if shelf:
            shelf.add(number, answer)
        if progress:
            progress(stage, len(answers), len(tasks))

    def left() -> list[int]:
        return [number for number in range(len(tasks)) if number not in answers]

    with ExitStack() as stack:
        workers, waiting = threads(joblib.effective_n_jobs(cores or -1)), left()
        # A task's own batches stay where it is.
        stack.callback(_PLACE.reset, _PLACE.set(_Place(most_cores=workers)))
        if place.client is None and in_threads:
            pool = joblib.Parallel(workers, prefer="threads", return_as="generator")
            for number, answer in zip(waiting, pool(joblib.delayed(work)(tasks[n]) for n in waiting), strict=True):
                keep(number, answer)
        elif place.client is None:
            _run_here(work, tasks, waiting, keep, workers)
        for attempt in range(_MOST_ATTEMPTS):
            if not (waiting := left()):
                break
            try:
                _run_elsewhere(work, tasks, waiting, keep, place.client, workers)
            except BrokenExecutor:  # a worker was killed
                if attempt + 1 == _MOST_ATTEMPTS:
                    raise
    return [answers[number] for number in range(len(tasks))]


def _run_here(work: Any, tasks: Sequence[Any], numbers: list[int], keep: Any, workers: int) -> None:
    """Until the rest are worth sharing. The quickest so far judges that, since the first may have compiled."""
    quickest = float("inf")
    for done, number in enumerate(numbers, 1):
        start = time.perf_counter()
        keep(number, work(tasks[number]))
        quickest, rest = min(quickest, time.perf_counter() - start), len(numbers) - done
        if workers > 1 and rest > 1 and quickest * rest > _WORTH_PROCESSES and (done > 1 or rest <= workers):
            return


def _run_elsewhere(work: Any, tasks: Sequence[Any], numbers: list[int], keep: Any, client: Any, workers: int) -> None:
    import cloudpickle
    import joblib

    # As bytes, a task stays with Dask's scheduler, which can then give a lost one to another worker.
    packed = cloudpickle.dumps(work)
    jobs = (joblib.delayed(_attempt)(number, packed, cloudpickle.dumps(tasks[number])) for number in numbers)
    backend: dict[str, Any] = {"backend": "dask", "client": client, "n_jobs": -1} if client else {"n_jobs": workers}
    heard = set()
    with joblib.parallel_config(**backend):
        for number, answer, notes in joblib.Parallel(return_as="generator_unordered")(jobs):
            keep(number, cloudpickle.loads(answer))
            for note in (note for note in notes if note not in heard):
                heard.add(note)
                warn(*note)


def _attempt(number: int, work: bytes, task: bytes) -> tuple[int, bytes, list[tuple[str, Any]]]:
    import cloudpickle

    with warnings.catch_warnings(record=True) as caught, ExitStack() as stack:
        stack.callback(_PLACE.reset, _PLACE.set(_Place(most_cores=1)))
        answer = cloudpickle.loads(work)(cloudpickle.loads(task))
    return number, cloudpickle.dumps(answer), [(str(own.message), own.category) for own in caught]
