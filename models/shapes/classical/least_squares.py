"""Multivariate least squares, with permutations of residuals (Freedman & Lane 1983) and the bootstrap."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from phylocause.graphs.errors import InputError

_CELLS_AT_ONCE = 2_000_000


def batches(count: int, cells_each: int) -> Iterator[int]:
    size = max(_CELLS_AT_ONCE // cells_each, 1)
    return (min(size, count - start) for start in range(0, count, size))


def shuffles(n: int, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permuted(np.tile(np.arange(n), (count, 1)), axis=1)


def permuted(
    weights: np.ndarray, residuals: np.ndarray, count: int, rng: np.random.Generator, *, flip: bool = False
) -> Iterator[np.ndarray]:
    """Batches of `weights @ residuals` with the rows shuffled. Shuffling the weights makes each batch one product."""
    m, n = weights.shape
    for size in batches(count, m * max(residuals.shape)):
        shuffled = weights[:, shuffles(n, size, rng)]
        if flip:
            shuffled *= rng.choice([-1.0, 1.0], (size, n))
        yield (shuffled.reshape(-1, n) @ residuals).reshape(m, size, -1).swapaxes(0, 1)


def p_value(observed: np.ndarray | float, null: list[np.ndarray]) -> np.ndarray:
    """The share of arrangements, the observed one included, that are at least as extreme."""
    if not null:
        return np.full(np.shape(observed), np.nan)
    values = np.concatenate(null)
    return (1 + (values >= observed - 1e-9 * np.abs(observed)).sum(axis=0)) / (1 + len(values))


def basic_interval(observed: np.ndarray, resampled: list[np.ndarray]) -> np.ndarray:
    """The estimate less its bias, and the basic 95% interval. Percentiles would double the bias."""
    if not resampled:
        return np.full((3, *np.shape(observed)), np.nan)
    values = np.concatenate(resampled)
    return (2 * observed - np.array([values.mean(axis=0), *np.quantile(values, [0.975, 0.025], axis=0)])).clip(0)


def wilks_test(wilks: float, n_variables: int, df: int, df_error: int) -> dict[str, float]:
    """Rao's F."""
    power = np.sqrt((n_variables**2 * df**2 - 4) / spread) if (spread := n_variables**2 + df**2 - 5) > 0 else 1.0
    df1 = n_variables * df
    df2 = (df_error - (n_variables - df + 1) / 2) * power - df1 / 2 + 1
    f = (wilks ** (-1 / power) - 1) * df2 / df1
    return {"wilks": wilks, "wilks_F": f, "wilks_df1": df1, "wilks_df2": df2, "p_wilks": float(fdtrc(df1, df2, f))}


def choose_pcs(wanted: int | None, rank: int, df_error: int, room: float = 1.0) -> tuple[int, list[str]]:
    """How many components to use where a covariance is inverted: by default all, if under `room` of the error's df."""
    if wanted is None:
        if rank < room * df_error:
            return rank, []
        count = min(max(int(room * df_error / 2), 1), rank)
        return count, [
            f"There are too few specimens for all {rank} dimensions, so tests that need a covariance use the first "
            f"{count} principal components. Choose another number with pcs=."
        ]
    if not isinstance(wanted, Integral) or not 1 <= wanted <= min(rank, df_error):
        raise InputError(
            f"`pcs` must be a whole number from 1 to {min(rank, df_error)} for these data, not {wanted!r}."
        )
    return int(wanted), []


@dataclass(frozen=True, eq=False)
class LinearFit:
    """`response` holds principal component scores. Contrasts on a tree have no intercept, and arbitrary signs.

    The design may start with `n_nuisance` columns, which are fitted but have no coefficients to report.
    """

    design: np.ndarray
    response: np.ndarray
    terms: Mapping[str, slice]
    on_contrasts: bool = False
    n_nuisance: int = 0

    @classmethod
    def allowing_for(
        cls, nuisance: np.ndarray | None, design: np.ndarray, response: np.ndarray, terms: Mapping[str, slice]
    ) -> "LinearFit":
        """Of the nuisance columns, this keeps the combinations that the design does not already hold."""
        if nuisance is None:
            return cls(design, response, terms)
        _, values, axes = np.linalg.svd(cls(design, nuisance, terms).residuals(), full_matrices=False)
        kept = nuisance @ axes[values > 1e-8 * np.linalg.norm(nuisance)].T
        count = kept.shape[1]
        spans = {name: slice(span.start + count, span.stop + count) for name, span in terms.items()}
        return cls(np.hstack([kept, design]), response, spans, n_nuisance=count)

    @cached_property
    def basis(self) -> np.ndarray:
        return np.linalg.qr(self.design)[0]

    @cached_property
    def solver(self) -> np.ndarray:
        """Times a response, this gives the coefficients."""
        return np.linalg.solve(self.basis.T @ self.design, self.basis.T)[self.n_nuisance :]

    @property
    def df_error(self) -> int:
        return len(self.design) - self.design.shape[1]

    def residuals(self, n_columns: int | None = None) -> np.ndarray:
        """Of the model with only the first columns."""
        basis = self.basis[:, :n_columns]
        return self.response - basis @ (basis.T @ self.response)

    def shuffled_p(self, span: slice, permutations: int, rng: np.random.Generator) -> float:
        """For the F of these columns, from shuffling the residuals of those before them."""
        before = self.residuals(span.start)
        total = (before**2).sum()

        def ratios(effects: np.ndarray) -> np.ndarray:
            by_column = np.einsum("bmr,bmr->bm", effects, effects)
            return by_column[:, span].sum(axis=1) / np.maximum(total - by_column.sum(axis=1), 1e-12 * total + 1e-300)

        null = list(map(ratios, permuted(self.basis.T, before, permutations, rng, flip=self.on_contrasts)))
        return float(p_value(ratios((self.basis.T @ before)[None])[0], null))

    def anova(self, dimension: int, pcs: int, permutations: int, rng: np.random.Generator) -> pd.DataFrame:
        """Sequential sums of squares. Each F uses the whole model's residuals, and each Wilks those up to its term."""
        first = min(span.start for span in self.terms.values())
        total, error = ((self.residuals(count) ** 2).sum() for count in (first, None))
        if not error > 1e-12 * total:
            raise InputError("The model leaves no variation in shape to test against. Check for copied specimens.")
        rows: dict[str, dict[str, float]] = {}
        for name, span in self.terms.items():
            before, after, df = self.residuals(span.start), self.residuals(span.stop), span.stop - span.start
            squares = ((self.basis[:, span].T @ before) ** 2).sum()
            f = squares / df / (error / self.df_error)
            logs = [np.linalg.slogdet(own[:, :pcs].T @ own[:, :pcs])[1] for own in (after, before)]
            rows[name] = {
                "df": df,
                "SS": squares,
                "R2": squares / total,
                "F": f,
                "p_permutation": self.shuffled_p(span, permutations, rng),
                "goodall_df1": df * dimension,
                "goodall_df2": self.df_error * dimension,
                "p_goodall": float(fdtrc(df * dimension, self.df_error * dimension, f)),
            } | wilks_test(np.exp(logs[0] - logs[1]), pcs, df, len(self.design) - span.stop)
        rows["Residuals"] = {"df": self.df_error, "SS": error, "R2": error / total}
        rows["Total"] = {"df": len(self.design) - first, "SS": total, "R2": 1.0}
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"))

    def bootstrap(
        self, contrasts: np.ndarray, cells: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The lengths of combinations of coefficients, and the share explained less its bias, with its interval.

        Residuals are resampled within cells, so that groups may differ in their spread.
        """
        first, n = min(span.start for span in self.terms.values()), len(self.design)
        leverage = (self.basis**2).sum(axis=1)
        residuals = self.residuals() / np.sqrt(np.maximum(1 - leverage, 1e-9))[:, None]
        row_squares, effects = (residuals**2).sum(axis=1), self.basis.T @ self.response
        mixing, sizes = contrasts @ self.solver @ self.basis, np.bincount(cells)
        members, starts = np.argsort(cells, kind="stable"), np.cumsum(sizes) - sizes
        lengths, shares = [], []
        for size in batches(count, max(self.basis.size, self.response.shape[1] * max(mixing.shape))):
            drawn = members[starts[cells] + (rng.random((size, n)) * sizes[cells]).astype(int)]
            signs = rng.choice([-1.0, 1.0], (size, n)) if self.on_contrasts else np.ones((size, n))
            places = (drawn + n * np.arange(size)[:, None]).ravel()
            weights = np.array([np.bincount(places, (signs * column).ravel(), size * n) for column in self.basis.T])
            noise = (weights.reshape(-1, n) @ residuals).reshape(len(weights), size, -1).swapaxes(0, 1)
            lengths.append(((mixing @ (effects + noise)) ** 2).sum(axis=2))
            explained = ((effects + noise)[:, first:] ** 2).sum(axis=(1, 2))
            shares.append(explained / (explained + row_squares[drawn].sum(axis=1) - (noise**2).sum(axis=(1, 2))))
        squares = ((mixing @ effects) ** 2).sum(axis=1)
        table = np.sqrt([squares, *basic_interval(squares, lengths)]).T
        share = (effects[first:] ** 2).sum() / (self.residuals(first) ** 2).sum()
        return pd.DataFrame(table, columns=["length", "corrected", "low", "high"]), basic_interval(share, shares).clip(
            0, 1
        )
