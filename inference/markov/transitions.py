"""Every branch's transition matrix exp(Q t), and derivatives through them.

With mu the fastest rate of leaving a state, Q + mu I has no negative entry, so its power series has no cancellation:
the smallest probabilities are as accurate as the largest, and a Q without eigenvectors is no special case. All branches
share the series' terms, so each entry is one polynomial, evaluated along the branches at once. A branch too long for
the series is halved until it fits, and its matrix squared back. With many states squaring is the whole cost, so the
long branches form a chain by length: each one's matrix is the last one's times that of the short gap between them.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from phylocause.inference.jit import as_index, inline, routine

# The series covers this many expected changes, and stops at terms this small beside their sums.
_REACH, _TOLERANCE = 4.0, 1e-13
_SPARE_TERMS = 44
# Branches are taken in blocks that stay in the cache, and padded to a whole number of vector instructions.
_BLOCK, _LANES = 512, 32
# The chain pays for its sorting from this many states, and has room for this many entries.
_CHAINED_STATES, _CHAINED_CELLS = 5, 2_000_000
# An unsigned index is spared the test for counting from the end.
as_offset: Any = np.uint64


class Series(NamedTuple):
    """Room for the series of one rate matrix."""

    terms: np.ndarray  # [power, from * k + to], for a branch of length `extent[0]`
    extent: np.ndarray  # that length, the number of terms, and the number of branches in the chain
    reach: np.ndarray  # by node: its length, or in the chain its gap, over that length
    ratio: np.ndarray  # the same, once halved
    norm: np.ndarray  # by node: what makes its rows sum to one
    square: np.ndarray  # four matrices of scratch
    moments: np.ndarray  # derivatives in the terms
    chain: np.ndarray  # nodes, from the shortest branch
    links: np.ndarray  # [place in the chain, (its gap's matrix, its own), from * k + to]


@register_jitable
def padded(n_nodes: int) -> int:
    return -(-n_nodes // _LANES) * _LANES


@register_jitable
def new_series(n_nodes: int, k: int) -> Series:
    shape, width = (k + _SPARE_TERMS, k * k), padded(n_nodes)
    room = min(n_nodes, _CHAINED_CELLS // (k * k)) * (k >= _CHAINED_STATES)
    return Series(
        np.empty(shape),
        np.zeros(3),
        np.empty(n_nodes),
        np.zeros(width),
        np.empty(width),
        np.empty((4, k * k)),
        np.empty(shape),
        np.empty(room, np.int64),
        np.empty((room, 2, k * k)),
    )


@inline
def fastest_exit(rates: np.ndarray, k: int) -> float:
    """Here and throughout the core, the diagonal of `rates` is ignored."""
    fastest = 0.0
    for i in range(k):
        fastest = max(fastest, exit_rate(rates, k, as_index(i)))
    return fastest


@inline
def exit_rate(rates: np.ndarray, k: int, i: int) -> float:
    total = 0.0
    for j in range(k):
        total += rates[i, j] if j != i else 0.0
    return total


@inline
def uniformise(rates: np.ndarray, k: int, scale: float, out: np.ndarray) -> None:
    """Write (Q + mu I) * scale."""
    fastest = fastest_exit(rates, k)
    for i in range(k):
        for j in range(k):
            out[i * k + j] = scale * rates[i, j]
        out[i * k + i] = scale * max(fastest - exit_rate(rates, k, as_index(i)), 0.0)


@inline
def multiply(a: np.ndarray, b: np.ndarray, k: int, scale: float, out: np.ndarray) -> None:
    for i in range(k):
        for j in range(k):
            total = 0.0
            for m in range(k):
                total += a[as_offset(i * k + m)] * b[as_offset(m * k + j)]
            out[i * k + j] = scale * total


@inline
def _fill_terms(series: Series, rates: np.ndarray, k: int, longest: float) -> None:
    terms, sums = series.terms, series.square[0]
    series.extent[0] = min(longest, _REACH / fastest_exit(rates, k))
    uniformise(rates, k, series.extent[0], terms[1])
    for entry in range(k * k):
        terms[0, entry] = 1.0 if entry % (k + 1) == 0 else 0.0
        sums[entry] = terms[0, entry] + terms[1, entry]
    count = 2
    while True:
        multiply(terms[count - 1], terms[1], k, 1.0 / count, terms[count])
        is_small = True
        for entry in range(k * k):
            sums[entry] += terms[count, entry]
            is_small &= terms[count, entry] <= _TOLERANCE * sums[entry]
        count += 1
        if count % 4 == 0 and (is_small or count + 4 > len(terms)):
            series.extent[1] = count
            return


@routine
def _evaluate(series: Series, k: int, chance: np.ndarray) -> None:
    terms, count = series.terms, int(series.extent[1])
    for start in range(0, len(series.ratio), _BLOCK):
        z, norm = series.ratio[start : start + _BLOCK], series.norm[start : start + _BLOCK]
        for node in range(len(z)):
            norm[node] = 0.0
        for entry in range(k * k):
            row = chance[entry, start : start + _BLOCK]
            for node in range(len(z)):
                row[node] = 0.0
            for n in range(count - 4, -1, -4):
                a, b, c, d = terms[n, entry], terms[n + 1, entry], terms[n + 2, entry], terms[n + 3, entry]
                for node in range(len(z)):
                    row[node] = (((row[node] * z[node] + d) * z[node] + c) * z[node] + b) * z[node] + a
            if entry < k:
                for node in range(len(z)):
                    norm[node] += row[node]
        for node in range(len(z)):
            norm[node] = 1.0 / norm[node]
        for entry in range(k * k):
            row = chance[entry, start : start + _BLOCK]
            for node in range(len(z)):
                row[node] *= norm[node]


@inline
def _square(series: Series, k: int) -> None:
    """Square scratch matrix 0. Its rows are made to sum to one again, or their error would double each time."""
    matrix, product = series.square[0], series.square[1]
    multiply(matrix, matrix, k, 1.0, product)
    for i in range(k):
        total = 0.0
        for j in range(k):
            total += product[i * k + j]
        for j in range(k):
            matrix[i * k + j] = product[i * k + j] / total


@routine
def _form_chain(series: Series) -> None:
    """By Shell's sort, since NumPy's would allocate."""
    chain, reach, count = series.chain, series.reach, 0
    for node in range(len(reach)):
        if 1.0 < reach[node] < np.inf and count < len(chain):
            chain[count], count = node, count + 1
    series.extent[2], stride = count, count
    while stride > 1:
        stride = stride // 3 + 1 if stride > 2 else 1
        for last in range(stride, count):
            node, place = chain[last], last
            while place >= stride and reach[chain[place - stride]] > reach[node]:
                chain[place], place = chain[place - stride], place - stride
            chain[place] = node
    for place in range(count - 1, 0, -1):
        reach[chain[place]] -= reach[chain[place - 1]]


@routine
def _join_chain(series: Series, k: int, chance: np.ndarray) -> None:
    """Turn the matrices of the gaps into those of the branches."""
    for place in range(int(series.extent[2])):
        node, gap, own = series.chain[place], series.links[place, 0], series.links[place, 1]
        for entry in range(k * k):
            gap[entry] = own[entry] = chance[entry, node]
        if place:
            multiply(series.links[place - 1, 1], gap, k, 1.0, own)
        for entry in range(k * k):
            chance[entry, node] = own[entry]


@routine
def _undo_chain(series: Series, k: int, slopes: np.ndarray) -> None:
    """Turn derivatives in the matrices of the branches into those in the matrices of the gaps."""
    slope = series.square[0]
    for place in range(int(series.extent[2]) - 1, 0, -1):
        node, shorter = series.chain[place], series.chain[place - 1]
        gap, before = series.links[place, 0], series.links[place - 1, 1]
        for entry in range(k * k):
            slope[entry] = slopes[entry, node]
        for i in range(k):
            for j in range(k):
                in_gap, in_before = 0.0, 0.0
                for m in range(k):
                    in_gap += before[as_offset(m * k + i)] * slope[as_offset(m * k + j)]
                    in_before += slope[as_offset(i * k + m)] * gap[as_offset(j * k + m)]
                slopes[i * k + j, node] = in_gap
                slopes[i * k + j, shorter] += in_before


@inline
def _fill_transitions(length: np.ndarray, rates: np.ndarray, k: int, series: Series, chance: np.ndarray) -> None:
    longest = 0.0
    for node in range(len(length)):
        longest = max(longest, length[node])
    _fill_terms(series, rates, k, longest)
    span, reach, ratio = series.extent[0], series.reach, series.ratio
    for node in range(len(length)):
        reach[node] = length[node] / span
    if k >= _CHAINED_STATES:
        _form_chain(series)
    for node in range(len(length)):
        ratio[node] = reach[node]
    for node in range(len(length) if span < longest else 0):
        while 1.0 < ratio[node] < np.inf:
            ratio[node] *= 0.5
    _evaluate(series, k, chance)
    for node in range(len(length) if span < longest else 0):
        left = reach[node]
        if 1.0 < left < np.inf:
            for entry in range(k * k):
                series.square[0, entry] = chance[entry, node]
            while left > 1.0:
                _square(series, k)
                left *= 0.5
            for entry in range(k * k):
                chance[entry, node] = series.square[0, entry]
    if k >= _CHAINED_STATES:
        _join_chain(series, k, chance)


@routine
def fill_transitions(length: np.ndarray, rates: np.ndarray, k: int, series: Series, chance: np.ndarray) -> None:
    """Fill `chance[from * k + to, node]`. Two and four states get loops of their own, which the compiler unrolls."""
    if k == 2:
        _fill_transitions(length, rates, as_index(2), series, chance)
    elif k == 4:
        _fill_transitions(length, rates, as_index(4), series, chance)
    else:
        _fill_transitions(length, rates, k, series, chance)


@inline
def _undo_squares(series: Series, k: int, node: int, left: float, slopes: np.ndarray) -> None:
    """Turn derivatives in a long branch's matrix into those in its halved one. The squares commute: any order does."""
    matrix, slope, both = series.square[0], series.square[2], series.square[3]
    for entry in range(k * k):
        matrix[entry], slope[entry] = 0.0, slopes[entry, node]
    for n in range(int(series.extent[1]) - 1, -1, -1):
        for entry in range(k * k):
            matrix[entry] = matrix[entry] * series.ratio[node] + series.terms[n, entry] * series.norm[node]
    while left > 1.0:
        for i in range(k):
            for j in range(k):
                total = 0.0
                for m in range(k):
                    total += matrix[as_offset(m * k + i)] * slope[as_offset(m * k + j)]
                    total += slope[as_offset(i * k + m)] * matrix[as_offset(j * k + m)]
                both[i * k + j] = total
        for entry in range(k * k):
            slope[entry] = both[entry]
        left *= 0.5
        if left > 1.0:
            _square(series, k)
    for entry in range(k * k):
        slopes[entry, node] = slope[entry]


@routine
def _fill_moments(series: Series, k: int, slopes: np.ndarray) -> None:
    moments, count = series.moments, int(series.extent[1])
    for n in range(count):
        for entry in range(k * k):
            moments[n, entry] = 0.0
    for start in range(0, len(series.ratio), _BLOCK):
        z, norm = series.ratio[start : start + _BLOCK], series.norm[start : start + _BLOCK]
        for entry in range(k * k):
            row = slopes[entry, start : start + _BLOCK]
            for node in range(len(z)):
                row[node] *= norm[node]
            for n in range(0, count, 4):
                a, b, c, d = 0.0, 0.0, 0.0, 0.0
                for node in range(len(z)):
                    once = row[node] * z[node]
                    twice = once * z[node]
                    thrice = twice * z[node]
                    a, b, c, d = a + row[node], b + once, c + twice, d + thrice
                    row[node] = thrice * z[node]
                moments[n, entry] += a
                moments[n + 1, entry] += b
                moments[n + 2, entry] += c
                moments[n + 3, entry] += d


@inline
def _rate_gradient(k: int, series: Series, slopes: np.ndarray, gradient: np.ndarray) -> None:
    span, terms, moments = series.extent[0], series.terms, series.moments
    if k >= _CHAINED_STATES:
        _undo_chain(series, k, slopes)
    for node in range(len(series.reach)):
        if 1.0 < series.reach[node] < np.inf:
            _undo_squares(series, k, as_index(node), series.reach[node], slopes)
    _fill_moments(series, k, slopes)
    whole = series.square[0]
    for entry in range(k * k):
        whole[entry] = 0.0
    for n in range(int(series.extent[1]) - 1, 0, -1):
        share = 1.0 / n
        for i in range(k):
            for j in range(k):
                in_step, in_term = 0.0, 0.0
                for m in range(k):
                    in_step += terms[n - 1, as_offset(m * k + i)] * moments[n, as_offset(m * k + j)]
                    in_term += moments[n, as_offset(i * k + m)] * terms[1, as_offset(j * k + m)]
                whole[i * k + j] += share * in_step
                moments[n - 1, i * k + j] += share * in_term
    for i in range(k):
        for j in range(k):
            gradient[i, j] = span * (whole[i * k + j] - whole[i * k + i])


@routine
def rate_gradient(k: int, series: Series, slopes: np.ndarray, gradient: np.ndarray) -> None:
    """From derivatives in each branch's matrix, laid out as `chance`, to those in each rate. It uses `slopes` up."""
    if k == 2:
        _rate_gradient(as_index(2), series, slopes, gradient)
    elif k == 4:
        _rate_gradient(as_index(4), series, slopes, gradient)
    else:
        _rate_gradient(k, series, slopes, gradient)
