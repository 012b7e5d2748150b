"""From a study's columns to a classifier's sample. Nothing about one unlabelled species reaches another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.cells import cell_text
from phylocause.data.files import FilePath
from phylocause.data.names import heads_species
from phylocause.data.study import Study
from phylocause.data.tables import find_column, read_table
from phylocause.graphs.errors import InputError, listing, warn
from phylocause.graphs.tree import Tree
from phylocause.models.classify.sample import STRANGER, UNLABELLED, Measures, Sample
from phylocause.models.trees.each import chosen_trees, is_sample, thinning_notes
from phylocause.models.variables import TRANSFORMS, apply_transform, find_level, find_source

NO_TREE = "a table with no tree"
MOST_NOISY_FEATURES = 50
_NAMES = "row name"
_UNKNOWN = {"unknown", "unlabelled", "unlabeled"}


def star(names: Sequence[str]) -> Tree:
    return Tree([-1, *[0] * len(names)], [0.0, *[1.0] * len(names)], ["", *names], rooted=True)


def _counts_rows(index: pd.Index) -> bool:
    return index.name is None and index.dtype.kind in "iu"


def named_rows(frame: Any, label: str) -> pd.DataFrame:
    """Names come from the index. If that only counts rows, they come from a column of species other than the label."""
    if not isinstance(frame, pd.DataFrame) or not len(frame):
        raise InputError("Give a DataFrame with a row for each species or specimen, and the study's column names.")
    if not _counts_rows(frame.index):
        return frame
    headers = [name for name in frame if heads_species(str(name)) and str(name).casefold() != label.casefold()]
    if headers and frame[headers[0]].notna().all():
        return frame.set_index(headers[0])
    return frame if frame.index.is_unique else frame.reset_index(drop=True)


def table_study(frame: pd.DataFrame, label: str = "", decimal: str | None = None) -> Study:
    """A study of unrelated species or specimens. Rows with one name are repeats."""
    if not len(frame):
        raise InputError("The table has no rows. Give a row for each species or specimen.")
    frame = named_rows(frame, label)
    names = row_names(frame.index)
    if "" in names:
        raise InputError(
            f"Row {names.index('') + 1} of the data has no name. Name it, or remove it if it holds units or notes."
        )
    named = frame.set_axis(pd.Index(names, name=_NAMES))
    return Study(star(list(dict.fromkeys(names))), named, species=_NAMES, decimal=decimal, source=NO_TREE)


def read_table_study(
    path: FilePath, label: str, species: str | None = None, sheet: str | int | None = None, decimal: str | None = None
) -> Study:
    """The same from a file. Rows are named by `species`, or else by a first column of distinct words."""
    table = read_table(path, lambda _: False, sheet)
    frame = pd.DataFrame(table.columns).map(cell_text)
    frame, label = frame[(frame != "").any(axis=1)], find_column(label, table.columns)
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    if species is not None:
        frame = frame.set_index(find_column(species, table.columns))
    elif (first := frame.iloc[:, 0]).name != label and first.is_unique and first.str.match(r"[^\W\d]").all():
        frame = frame.set_index(first.name)
    for note in table.notes:
        warn(note)
    return table_study(frame, label, decimal)


def has_usable_trees(study: Study) -> bool:
    return not study.source.startswith(NO_TREE) and all(tree.has_lengths and tree.rooted for tree in study.trees)


def row_names(index: pd.Index) -> list[str]:
    return [str(name).strip() for name in index]


def read_sample(
    study: Study,
    label: str,
    features: Sequence[str],
    covariates: Sequence[str] = (),
    se: Mapping[str, str] | None = None,
    *,
    has_tree: bool = True,
    with_errors: bool = True,
) -> tuple[Sample, list[str]]:
    """The sample, and notes on what was assumed."""
    names, (classes, codes, notes) = np.array(study.species, object), _read_label(study, label)
    is_labelled = codes != UNLABELLED
    rows, stated = np.transpose([row_values(study, name, (se or {}).get(name)) for name in features], (1, 2, 0))
    for name, column in zip(features, stated.T, strict=True):
        if np.isnan(column).any():
            given = column[is_labelled[study.row_species] & (column > 0)]
            column[np.isnan(column)] = np.median(given) if len(given) else 0.0
            assumed = "the labelled species' median" if len(given) else "none"
            notes.append(f"Where '{name}' has no standard error, {assumed} was assumed.")
    values = _means(study, rows)
    errors = _errors_of_means(study, rows, stated, is_labelled) if with_errors else None
    columns = {
        name: own for covariate in covariates for name, own in read_covariate(study, covariate, is_labelled).items()
    }
    measures = Measures(values, np.reshape([*columns.values()], (len(columns), len(names))).T, errors)
    for name, column in zip([*features, *columns], measures.columns[is_labelled].T, strict=True):
        known = column[~np.isnan(column)]
        if len(known) < 2 or np.ptp(known) <= 1e-13 * np.abs(known).max():
            raise InputError(f"'{name}' does not vary among the labelled species, so it cannot help. Leave it out.")
    singles = (study.on_trees([number]) for number in chosen_trees(study)) if is_sample(study) else [study]
    trees = tuple(single.fitting_tree() for single in singles) if has_tree else ()
    if has_tree and study.dropped_names:
        notes.append(
            f"{listing(study.dropped_names)} cannot be classified or learnt from, being in the table but not in the "
            "tree. Correct the spelling, add a tip with pc.graft(tree, name, beside=..., age=...), or pass the table "
            "alone to do without a tree."
        )
    notes += thinning_notes(study) if has_tree else []
    return Sample(names, classes, codes, measures, tuple(features), tuple(columns), trees), notes


def _read_label(study: Study, label: str) -> tuple[tuple[str, ...], np.ndarray, list[str]]:
    column, (levels, allowed) = study.column(label), study.states(label)
    if study.kind(column) == "continuous" and len(levels) > max(study.n_species / 3, 3):
        raise InputError(
            f"'{label}' is continuous, with {len(levels):,} values. Name a column of classes as the label."
        )
    is_class = np.array([level.casefold() not in _UNKNOWN for level in levels], bool)
    is_given = study._has_value(column)
    is_sure = is_given & (allowed[:, is_class].sum(axis=1) == 1)
    is_class &= allowed[is_sure].any(axis=0)
    classes, names = tuple(np.array(levels, object)[is_class]), np.array(study.species, object)
    if len(classes) < 2:
        raise InputError(f"'{label}' has {len(classes)} known class, and at least 2 are needed. Label more species.")
    codes = np.where(is_sure, allowed[:, is_class].argmax(axis=1), UNLABELLED)
    for code in np.flatnonzero(np.bincount(codes[is_sure]) == 1):
        raise InputError(
            f"The class '{classes[code]}' has one species, {listing(names[codes == code])}, which cannot show how a "
            "class varies. Add species to it, merge it with another class, or leave that label empty."
        )
    note = f"'{label}' is unknown or has several values for {listing(names[is_given & ~is_sure])}: taken as unlabelled."
    return classes, codes, [note] if (is_given & ~is_sure).any() else []


def row_values(study: Study, name: str, se: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """By row of the study: the value after any transform, and its standard error on that scale."""
    column, transform = find_source(study, name)
    raw, names = study.numbers(column), np.array(study.species, object)[study.row_species]
    values, errors = apply_transform(transform, raw, column, names), np.zeros(len(raw))
    if se is not None:
        errors = np.where(np.isnan(raw), 0.0, study.numbers(se))
        with np.errstate(all="ignore"):
            errors = np.where(errors == 0, 0.0, errors * TRANSFORMS[transform][1](raw)) if transform else errors
        if (bad := (errors < 0) | np.isinf(errors)).any():
            raise InputError(f"The standard error '{se}' is out of range for {listing(names[bad])}. Correct it.")
    return values, errors


def _sums(study: Study, rows: np.ndarray) -> np.ndarray:
    """By species. A study's rows are sorted by species."""
    return np.add.reduceat(rows, np.flatnonzero(np.diff(study.row_species, prepend=-1)))


def _means(study: Study, rows: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return _sums(study, np.nan_to_num(rows)) / _sums(study, 1.0 * ~np.isnan(rows))


def _errors_of_means(study: Study, rows: np.ndarray, stated: np.ndarray, is_labelled: np.ndarray) -> np.ndarray | None:
    """From the stated standard errors, and whatever scatter within species they leave unexplained."""
    is_seen, p = ~np.isnan(rows), rows.shape[1]
    gaps = np.nan_to_num(rows - _means(study, rows)[study.row_species])
    gaps[np.abs(gaps) <= 1e-13 * np.abs(rows)] = 0.0
    if not stated.any() and not gaps.any():
        return None
    if p > MOST_NOISY_FEATURES:
        raise InputError(
            f"Errors and repeated measurements are modelled for at most {MOST_NOISY_FEATURES} features. Give one row "
            "of means for each species, or fewer features."
        )
    together = _sums(study, 1.0 * (is_seen[:, :, None] & is_seen[:, None]))
    count = np.maximum(np.diagonal(together, axis1=1, axis2=2), 1)
    products, stated = _sums(study, gaps[:, :, None] * gaps[:, None]), _sums(study, stated**2) / count

    def pooled(own: np.ndarray) -> np.ndarray:
        """Over the labelled species, and an unlabelled one's own rows."""
        return own[is_labelled].sum(axis=0) + (own.T * ~is_labelled).T

    products, degrees = pooled(products), pooled(count - 1)
    squares = np.diagonal(products, axis1=1, axis2=2)
    spread = np.sqrt(np.maximum(squares - pooled((count - 1) * stated), 0) / np.maximum(degrees, 1))
    # Correlations from few repeats are shrunk, which also keeps each matrix regular.
    trust = (least := degrees.min(axis=1)[:, None, None]) / (least + p)
    identity, norm = np.eye(p), np.sqrt(squares) + np.finfo(float).tiny ** 0.25
    correlation = trust * products / norm[:, :, None] / norm[:, None] * (1 - identity) + identity
    spread = spread / count
    return correlation * together * spread[:, :, None] * spread[:, None] + (stated / count)[:, None] * identity


def _labelled_levels(study: Study, column: str, is_labelled: np.ndarray) -> tuple[str, ...]:
    levels, allowed = study.states(column)
    is_sure = (allowed.sum(axis=1) == 1) & study._has_value(column)
    return tuple(levels[k] for k in np.flatnonzero(allowed[is_sure & is_labelled].any(axis=0)))


def read_covariate(study: Study, name: str, is_labelled: np.ndarray) -> dict[str, np.ndarray]:
    column, transform = find_source(study, name)
    if transform or study.kind(column) == "continuous":
        return {name: _means(study, row_values(study, name)[0])}
    seen = _labelled_levels(study, column, is_labelled)
    levels, allowed = study.states(column)
    is_each = allowed[:, [levels.index(level) for level in seen]]
    is_known = (allowed.sum(axis=1) == 1) & study._has_value(column) & is_each.any(axis=1)
    columns = {f"{name}[{level}]": np.where(is_known, own, np.nan) for level, own in zip(seen, is_each.T, strict=True)}
    return dict(list(columns.items())[len(seen) > 1 :])


def read_new(study: Study, sample: Sample, frame: pd.DataFrame, se: Mapping[str, str]) -> tuple[np.ndarray, Measures]:
    """The row of each new measurement's species, and its measures. What is not given stays as in the study.

    `frame` comes from `named_rows`. With no tree, a row whose name is new, or only a row number, is a new specimen.
    """
    names = np.array(row_names(frame.index), object)
    rows = np.where(_counts_rows(frame.index), STRANGER, pd.Index(sample.names).get_indexer(names))
    if sample.trees:
        try:
            rows = study.trees[0].tip_positions(frame.index)
        except InputError as error:
            raise InputError(
                f"{error} Index new measurements by species. A new species needs a row in the table, and a tip: see "
                "pc.graft."
            ) from None
    new = table_study(
        frame.rename(columns=lambda name: study.column(str(name))).reset_index(drop=True).rename_axis(_NAMES)
    )
    (values, covariates, errors), is_new = sample.measures.take(rows), rows == STRANGER
    values[is_new], covariates[is_new] = np.nan, np.nan
    errors = np.zeros((*values.shape, values.shape[1])) if errors is None and se else errors
    changed = 0
    for j, name in enumerate(sample.features):
        if find_source(study, name)[0] in new.columns:
            own_se = se[name] if name in se and study.column(se[name]) in new.columns else None
            values[:, j], stated = row_values(new, name, own_se)
            changed += 1
            if errors is not None:
                _set_single_errors(errors, study, sample, rows, j, stated if own_se else np.full(len(rows), np.nan))
    for j, name in enumerate(sample.covariates):
        source, _, level = name.removesuffix("]").partition("[") if name not in study.columns else (name, "", "")
        if (column := find_source(study, source)[0]) in new.columns:
            changed += 1
            if level:
                seen = _labelled_levels(study, column, sample.label != UNLABELLED)
                levels, allowed = new.states(column)
                is_level = np.array([seen[find_level(column, seen, own)] == level for own in levels], bool)
                is_sure = new._has_value(column) & (allowed.sum(axis=1) == 1)
                covariates[:, j] = np.where(is_sure, allowed[:, is_level].any(axis=1), np.nan)
            else:
                covariates[:, j] = row_values(new, source)[0]
    if not changed:
        raise InputError(f"The new measurements hold none of the features, {listing(sample.features)}. Add one.")
    if (is_blind := np.isnan(values).all(axis=1) | np.isnan(covariates).any(axis=1)).any():
        warn(f"For {listing(names[is_blind])}, a covariate or every feature is missing, so traits say nothing.")
    return rows, Measures(values, covariates, errors)


def _set_single_errors(
    errors: np.ndarray, study: Study, sample: Sample, rows: np.ndarray, j: int, stated: np.ndarray
) -> None:
    """One new value of feature `j` has its stated error, or that of one row of its species, or of a typical species."""
    counts = _sums(study, 1.0 * ~np.isnan(row_values(study, sample.features[j])[0]))
    single = counts * (0.0 if sample.measures.errors is None else sample.measures.errors[:, j, j])
    typical = np.median(single[(sample.label != UNLABELLED) & (counts > 0)])
    repeats = counts[rows] * (rows != STRANGER) * np.isnan(stated)
    errors[:, j] *= np.sqrt(repeats)[:, None]
    errors[:, :, j] *= np.sqrt(repeats)[:, None]
    errors[repeats == 0, j, j] = np.where(np.isnan(stated), typical, stated**2)[repeats == 0]
