"""The keywords that every sampling function takes."""

import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from phylocause.graphs.errors import InputError

# Called with a stage's name, the work done and the work in all.
type Progress = Callable[[str, float, float], None]

MOST_DRAWS = 10_000_000


@dataclass(frozen=True)
class Settings:
    draws: int
    chains: int
    cores: int
    seed: int
    max_thinning: int | None = None

    def generators(self, purpose: int, count: int) -> list[np.random.Generator]:
        """Independent streams, so that no result depends on the cores or on what was computed before."""
        return np.random.default_rng([self.seed, purpose]).spawn(count)


def settings(
    draws: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    seed: int | np.random.Generator | None = None,
    max_thinning: int | None = None,
) -> Settings:
    """Check the keywords and fill in the defaults. A missing seed is chosen now, so that it can be reported."""
    if isinstance(seed, np.random.Generator):
        seed = int(seed.integers(2**32))
    given = {"draws": draws, "chains": chains, "cores": cores, "seed": seed, "max_thinning": max_thinning}
    for name, value in given.items():
        least = 0 if name == "seed" else 1
        if value is not None and (not isinstance(value, Integral) or value < least):
            raise InputError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")
    draws, chains = int(draws or 1000), int(chains or 4)
    if draws * chains > MOST_DRAWS:
        raise InputError(f"{draws * chains:,} draws in all exceed the limit of {MOST_DRAWS:,}. Ask for fewer.")
    seed = secrets.randbits(32) if seed is None else int(seed)
    return Settings(
        draws, chains, min(int(cores or os.cpu_count() or 1), chains), seed, max_thinning and int(max_thinning)
    )
