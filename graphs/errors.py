"""The errors and warnings that users meet, and helpers for wording them."""

import difflib
import warnings
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path

# The package's frames are skipped so that a warning points at the user's own line.
_PACKAGE = (str(Path(__file__).parent.parent),)


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the fix."""


class InputWarning(UserWarning):
    """Something in the input was dropped or assumed."""


class ConvergenceWarning(UserWarning):
    """The sampler did not converge, so the numbers must not be used."""


def warn(message: str, category: type[Warning] = InputWarning) -> None:
    warnings.warn(message, category, skip_file_prefixes=_PACKAGE)


def check_count(name: str, count: object, least: int, most: int = 1_000_000) -> int:
    if not isinstance(count, Integral) or not least <= int(count) <= most:
        raise InputError(f"`{name}` must be a whole number from {least:,} to {most:,}, not {count!r}.")
    return int(count)


def listing(names: Iterable[object], most: int = 5) -> str:
    """Quote the first few names and count the rest."""
    quoted = [f"'{name}'" for name in names]
    shown = ", ".join(quoted[:most])
    return shown if len(quoted) <= most else f"{shown} and {len(quoted) - most} more"


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing where none is near."""
    folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean '{folded[nearest[0]]}'?" if nearest else ""
