"""Independent tasks, such as trees, folds, resamples or simulations, all go through here."""

from collections.abc import Callable, Sequence

from phylocause.inference.settings import Progress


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

    A process takes a second or two to start, so use `in_threads` for work that is spent in compiled code.
    """
    from joblib import Parallel, delayed

    parallel = Parallel(cores or -1, prefer="threads" if in_threads else None, return_as="generator")
    answers = []
    for answer in parallel(delayed(work)(task) for task in tasks):
        answers.append(answer)
        if progress:
            progress(stage, len(answers), len(tasks))
    return answers
