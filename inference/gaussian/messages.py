"""The algebra of one branch and one split.

A lineage's state is its trait x, or under Ornstein-Uhlenbeck the pair (x, optimum). Along a branch the optimum
first jumps with variance `jump`, then x becomes `keep * x + (1 - keep) * optimum` plus noise of `variance`. An
unpaired trait takes the jump itself. Or a shift, part-way along, replaces the optimum by a fresh draw.

A message is the likelihood of the tips below a point: one pseudo-observation `mean ~ Normal(g x + (1 - g) optimum,
spread)`, times `exp(shift * optimum - precision * optimum**2 / 2)`. This mixed form is exact for zero branches
(spread 0), missing tips (spread infinite) and strong selection (g near 0). A belief is the normal distribution of
the state given the tips elsewhere.

Each operation also returns the factor that it takes out of the likelihood, `exp(-weight * contrast**2 / 2) /
sqrt(norm)`. What a caller ignores is compiled away.
"""

import math

from phylocause.inference.jit import as_flag, inline

type Message = tuple[float, float, float, float, float]  # mean, spread, g, precision, shift
type Belief = tuple[
    float, float, float, float, float
]  # mean and variance of x; the optimum's mean, covariance, variance
type Score = tuple[float, float, float, float, float]  # gradient in x, optimum; information xx, x-optimum, optimum
type Shift = tuple[float, float, float, float]  # x kept before it and after it; the new optimum's mean and variance
type Factor = tuple[float, float, float]  # contrast, weight, norm

TWO_PI = 2 * math.pi
# Far below rounding error, yet its square cannot underflow.
_LEAST_G = 1e-60
_LEAST_MEMORY = 1e-15


@inline
def pool(spread_a: float, spread_b: float) -> tuple[float, float, float, float]:
    """Two views of one value: the first's share of their mean, its spread, and their contrast's weight and norm."""
    total = spread_a + spread_b
    if total == math.inf:
        return (0.0 if spread_a == math.inf else 1.0), min(spread_a, spread_b), 0.0, 1.0
    weight = 1.0 / total
    return spread_b * weight, spread_a * spread_b * weight, weight, TWO_PI * total


@inline
def merge(a: Message, b: Message, paired: bool) -> tuple[Message, Factor]:
    """Multiply the messages of two sister branches."""
    if not paired:
        share, spread, weight, norm = pool(a[1], b[1])
        contrast = a[0] - b[0]
        return (b[0] + share * contrast, spread, 1.0, 0.0, 0.0), (contrast, weight, norm)
    if a[1] == math.inf:
        return b, (0.0, 0.0, 1.0)
    if b[1] == math.inf:
        return a, (0.0, 0.0, 1.0)
    # Rotate the two pseudo-observations so that the second speaks of the optimum alone.
    part_a, part_b = a[2] * b[1], b[2] * a[1]
    scale = 1.0 / (part_a + part_b)
    g = (a[2] * part_a + b[2] * part_b) * scale
    weight = scale / g
    contrast, loading = b[2] * a[0] - a[2] * b[0], b[2] - a[2]
    merged = (
        (part_a * a[0] + part_b * b[0]) * scale,
        a[1] * b[1] * (g * scale),
        g,
        a[3] + b[3] + loading * loading * weight,
        a[4] + b[4] + loading * contrast * weight,
    )
    return merged, (contrast, weight, TWO_PI * (part_a + part_b) / g)


@inline
def lift(message: Message, variance: float, keep: float, jump: float, paired: bool) -> tuple[Message, Factor]:
    """Carry a message from the end of a branch to its start."""
    mean, spread, g, precision, shift = message
    if not paired:
        return (mean, spread + variance + jump, 1.0, 0.0, 0.0), (0.0, 0.0, 1.0)
    spread += g * g * variance
    g = max(g * keep, _LEAST_G)
    if jump == 0.0:
        return (mean, spread, g, precision, shift), (0.0, 0.0, 1.0)
    shrink = 1.0 / (1.0 + jump * precision)
    unsure = jump * shrink
    total = g + (1.0 - g) * shrink
    lifted = (
        (mean - (1.0 - g) * unsure * shift) / total,
        (spread + (1.0 - g) ** 2 * unsure) / total**2,
        g / total,
        precision * shrink,
        shift * shrink,
    )
    return lifted, (shift, -unsure, total**2 / shrink)


@inline
def advance(belief: Belief, variance: float, keep: float, jump: float, paired: bool) -> Belief:
    """Carry a belief from the start of a branch to its end."""
    x, xx, optimum, xo, oo = belief
    if not paired:
        return x, xx + variance + jump, 0.0, 0.0, 0.0
    pull = 1.0 - keep
    oo += jump
    xx = keep * keep * xx + 2.0 * keep * pull * xo + pull * pull * oo + variance
    return keep * x + pull * optimum, xx, optimum, keep * xo + pull * oo, oo


@inline
def lift_shift(message: Message, variance: float, step: Shift) -> tuple[Message, Factor]:
    """`lift` over a shift. Its factor is bilinear in the data only if the new optimum's mean is zero."""
    mean, spread, g, precision, shift = message
    early, late, level, unsure = step
    if spread == math.inf:
        return message, (0.0, 0.0, 1.0)
    shrink, on_new = 1.0 / (1.0 + unsure * precision), 1.0 - g * late
    spread += g * g * variance + on_new**2 * unsure * shrink
    # Strong selection forgets all that came before the shift, and the floor keeps "all" from overflowing.
    scale = max(g * late, _LEAST_MEMORY * math.sqrt(spread))
    lifted = (
        (mean - on_new * (level + unsure * shift) * shrink) / scale,
        spread / scale**2,
        max(early, _LEAST_G),
        0.0,
        0.0,
    )
    if level == 0.0:
        return lifted, (shift, -unsure * shrink, scale**2 / shrink)
    square = (precision * level - 2.0 * shift) * level - unsure * shrink * (shift - precision * level) ** 2
    return lifted, (1.0, square, scale**2 / shrink)


@inline
def advance_shift(belief: Belief, variance: float, step: Shift) -> Belief:
    """`advance` over a shift."""
    early, late, level, unsure = step
    x, xx, _, _, _ = advance(belief, 0.0, early, 0.0, as_flag(True))
    return advance((x, xx, level, 0.0, unsure), variance, late, 0.0, as_flag(True))


@inline
def condition(belief: Belief, message: Message, paired: bool) -> tuple[Belief, Score, float]:
    """Update a belief by a message at the same point. Also gives the log of their overlap, and its derivatives."""
    x, xx, optimum, xo, oo = belief
    mean, spread, g, precision, shift = message
    if spread == math.inf:
        return belief, (0.0, 0.0, 0.0, 0.0, 0.0), 0.0
    if not paired:
        weight = 1.0 / (xx + spread)
        slope = (mean - x) * weight
        overlap = -0.5 * (slope * (mean - x) + math.log(TWO_PI * (xx + spread)))
        return (x + xx * slope, xx * spread * weight, 0.0, 0.0, 0.0), (slope, 0.0, weight, 0.0, 0.0), overlap

    c = 1.0 - g
    with_x, with_o = g * xx + c * xo, g * xo + c * oo
    weight = 1.0 / (g * with_x + c * with_o + spread)
    error = mean - g * x - c * optimum
    slope = error * weight
    x, optimum = x + with_x * slope, optimum + with_o * slope
    xx, xo, oo = xx - with_x**2 * weight, xo - with_x * with_o * weight, max(oo - with_o**2 * weight, 0.0)

    shrink = 1.0 / (1.0 + precision * oo)
    gap = shift - precision * optimum
    tilt, curve = gap * shrink, precision * shrink
    overlap = -0.5 * (slope * error + math.log(TWO_PI / (weight * shrink)))
    overlap += (shift - 0.5 * precision * optimum) * optimum + 0.5 * oo * gap * tilt
    along_x, along_o = -g * with_o * weight, 1.0 - c * with_o * weight
    score = (
        g * slope + along_x * tilt,
        c * slope + along_o * tilt,
        g * g * weight + along_x * along_x * curve,
        g * c * weight + along_x * along_o * curve,
        c * c * weight + along_o * along_o * curve,
    )
    updated = (x + xo * tilt, max(xx - xo * xo * curve, 0.0), optimum + oo * tilt, xo * shrink, oo * shrink)
    return updated, score, overlap


@inline
def along_jump(score: Score, keep: float, paired: bool) -> tuple[float, float]:
    """The gradient and information at a branch's end, in the direction that a jump at its start moves the state."""
    if not paired:
        return score[0], score[2]
    pull = 1.0 - keep
    return pull * score[0] + score[1], pull * pull * score[2] + 2.0 * pull * score[3] + score[4]


@inline
def accumulate(log_total: float, product: float, norm: float) -> tuple[float, float]:
    """Keep a sum of logarithms as a running product, since a logarithm costs more than a whole split."""
    product *= norm
    if 1e-150 < product < 1e150:
        return log_total, product
    return log_total + math.log(product), 1.0
