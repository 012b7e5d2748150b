"""The verdicts that any model may give, and why."""

import math
from dataclasses import dataclass
from enum import StrEnum

LEAST_REPLICATES = 3
LIKELY = 0.5
# A Bayes factor of 10 either way.
STRONG_LOG_BF = math.log(10)


class Verdict(StrEnum):
    REPLICATED = "replicated"
    SINGULAR = "singular"
    UNSUPPORTED = "unsupported"
    # None of these is a verdict; each says why there is none.
    UNTESTED = "untested"
    UNIDENTIFIED = "unidentified"
    UNCONVERGED = "unconverged"


BEST_FIRST = (Verdict.REPLICATED, Verdict.UNTESTED, Verdict.SINGULAR, Verdict.UNSUPPORTED, Verdict.UNCONVERGED)


class Reason(StrEnum):
    INTERVAL = "interval"
    FEW_CHANGES = "few changes"
    EVENT = "event"
    FAST_CLADE = "fast clade"
    PRIOR = "prior"


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: Reason = Reason.INTERVAL
    branches: tuple[int, ...] = ()  # what a singular effect rests on, or the clade whose rate undoes an effect
