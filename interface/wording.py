"""Numbers and lists as they read in sentences."""

import math
from collections.abc import Iterable
from typing import Any

from phylocause.inference.evidence import Estimate

# A Bayes factor of 10 either way.
STRONG_LOG_BF = math.log(10)


class Text(str):
    """A string that a notebook shows as written, without quotes or escapes."""

    def __repr__(self) -> str:
        return str(self)


def number(value: float) -> str:
    """Three significant digits."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if 100 <= abs(rounded) < 1e7 else f"{rounded:#.3g}" if rounded else "0"


def interval(row: Any) -> str:
    """A table's row as its mean and 95% interval."""
    return f"{number(row['mean'])} (95% interval {number(row['low'])} to {number(row['high'])})"


def with_error(estimate: Estimate) -> str:
    return f"{estimate.value:.1f}" + (f" \N{PLUS-MINUS SIGN} {estimate.error:.1f}" if estimate.error >= 0.05 else "")


def joined(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
