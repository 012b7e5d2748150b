"""A fitted Bayesian classifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from phylocause.classify.calls import class_table
from phylocause.classify.model import Classifier
from phylocause.graphs.errors import InputError, listing, warn
from phylocause.inference.diagnostics import Diagnostics
from phylocause.inference.settings import Settings
from phylocause.models.classify.posterior import Bayesian, Evidence
from phylocause.models.classify.reading import named_rows, read_new, row_names
from phylocause.models.classify.sample import Measures
from phylocause.models.classify.sampler.chains import Draws
from phylocause.models.classify.spec import DIMENSIONS, ClassifierSpec, specify_classifier
from phylocause.models.trees.each import chosen_trees
from phylocause.report.page import Page
from phylocause.result import Result

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

# A species resembles no class if fewer than this share of every class's members would lie as far out.
ATYPICAL = 0.01
_KEPT = ("feature_points", "latent", "label_points")
_ROWS_AT_ONCE = 2000


@dataclass(frozen=True, eq=False)
class ClassifierRecord:
    spec: ClassifierSpec
    trained: Bayesian

    @property
    def settings(self) -> Settings:
        return self.trained.settings

    @property
    def diagnostics(self) -> list[Diagnostics]:
        return [draws.diagnostics for draws in self.trained.draws if draws.diagnostics]

    @property
    def problems(self) -> list[str]:
        return next((own.problems for own in self.diagnostics if own.problems), [])


@dataclass(frozen=True, eq=False)
class _Found:
    """For some species: each tree's evidence, and the bounds of the corrected probabilities."""

    trained: Bayesian
    names: np.ndarray
    rows: np.ndarray
    measures: Measures

    @cached_property
    def by_tree(self) -> Evidence:
        return self.trained.by_tree(self.rows, self.measures)

    @cached_property
    def evidence(self) -> Evidence:
        return self.by_tree.pooled()

    @cached_property
    def bounds(self) -> np.ndarray:
        parts = np.array_split(np.arange(len(self.rows)), len(self.rows) // _ROWS_AT_ONCE + 1)
        draws = (self.trained.probability_draws(self.rows[part], self.measures.take(part)) for part in parts)
        low, high = np.hstack([np.quantile(own, [0.025, 0.975], axis=(0, 1)) for own in draws])
        # A mean that a few draws carry can lie beyond their quantiles.
        return np.array([np.minimum(low, self.evidence.both), np.maximum(high, self.evidence.both)])

    def classes(self, evidence: str) -> pd.DataFrame:
        if evidence not in Evidence._fields:
            raise InputError(f"There is no evidence '{evidence}'. Choose from {listing(Evidence._fields)}.")
        return class_table(getattr(self.evidence, evidence), self.names, self.trained.sample)

    def intervals(self) -> pd.DataFrame:
        columns = dict(zip(("probability", "low", "high"), (self.evidence.both, *self.bounds), strict=True))
        columns |= {name: getattr(self.evidence, name) for name in Evidence._fields[1:]}
        index = pd.MultiIndex.from_product([list(self.names), self.trained.sample.classes], names=["species", "class"])
        return pd.DataFrame({name: own.ravel() for name, own in columns.items()}, index=index)

    def calls(self) -> pd.DataFrame:
        best = np.arange(len(self.rows)) * len(self.trained.sample.classes) + self.evidence.both.argmax(axis=1)
        table = self.intervals().iloc[best].reset_index("class").rename(columns={"class": "call"})
        nearest = self.evidence.typicality.max(axis=1)
        return table.assign(typicality=nearest, resembles_no_class=nearest < ATYPICAL)


class ClassifierFit(Result[ClassifierRecord]):
    """What a classifier's `fit` gives. Each species is classified alone, given the labelled ones."""

    kind = "classifier"

    @cached_property
    def model(self) -> Classifier:
        return Classifier._of(self._record.spec)  # type: ignore[arg-type]

    @property
    def _trained(self) -> Bayesian:
        return self._record.trained

    @property
    def _label(self) -> str:
        return self._record.spec.label

    @cached_property
    def _unlabelled(self) -> _Found:
        sample = self._trained.sample
        return _Found(
            self._trained, sample.names[sample.unlabelled], sample.unlabelled, sample.measures.take(sample.unlabelled)
        )

    def _found(self, new: pd.DataFrame | None) -> _Found:
        self._warn_if_unconverged()
        if new is None:
            if not len(self._unlabelled.rows):
                warn(f"Every species has a '{self._label}', so none is classified. Leave a fossil's label empty.")
            return self._unlabelled
        new = named_rows(new, self._label)
        rows, measures = read_new(self.study, self._trained.sample, new, self._record.spec.se)
        return _Found(self._trained, np.array(row_names(new.index), object), rows, measures)

    def classes(self, new: pd.DataFrame | None = None, *, evidence: str = "both") -> pd.DataFrame:
        """A row for each unlabelled species, and a probability for each class.

        Args:
            new: Other measurements to classify, without refitting: a row for each, indexed by its species. A column
                that is left out keeps the study's value. With no tree, a new name or a row number is a new specimen.
            evidence: "both"; "traits", with equal class priors; "ancestry", from labels alone; "product", which is
                both before correction; or "typicality".
        """
        return self._found(new).classes(evidence)

    def calls(self, new: pd.DataFrame | None = None) -> pd.DataFrame:
        """Each species' likeliest class, with a 95% interval, the evidence for it, and `resembles_no_class`.

        `typicality` is the share of the nearest class's members that would lie at least as far from its mean.
        """
        return self._flagged(self._found(new).calls())

    def intervals(self, new: pd.DataFrame | None = None) -> pd.DataFrame:
        """As `calls`, with a row for every species and class."""
        return self._flagged(self._found(new).intervals())

    def by_tree(self) -> pd.DataFrame:
        """`classes()` on each tree, by its place in `study.trees`."""
        found, places = self._found(None), chosen_trees(self.study)
        tables = [class_table(own, found.names, self._trained.sample) for own in found.by_tree.both]
        return pd.concat(dict(zip(places, tables, strict=False)), names=["tree"])

    @property
    def correction(self) -> dict[str, float]:
        """The `power` on the evidence from traits, and the `hedge`: the weight of the classifier without the tree."""
        return dict(zip(("power", "hedge"), self._trained.correction.tolist(), strict=True))

    def parameters(self) -> pd.DataFrame:
        """Each scalar and class mean, with a 95% interval."""
        posterior, rows = self.idata.posterior.to_dataset(), {}
        for name, variable in posterior.drop_vars("covariance", errors="ignore").items():
            for at in np.ndindex(variable.shape[2:]):
                labels = ", ".join(str(variable[dim].values[k]) for dim, k in zip(variable.dims[2:], at, strict=True))
                draws = variable.values[(..., *at)]
                rows[f"{name}[{labels}]" if at else name] = (
                    draws.mean(),
                    draws.std(),
                    *np.quantile(draws, [0.025, 0.975]),
                )
        table = pd.DataFrame(rows, index=["mean", "sd", "low", "high"]).T.rename_axis("parameter")
        return self._flagged(table)

    def plot(self, kind: str = "regions", **options: Any) -> "Figure":
        """ "regions" (options `features`, a pair, and `species`, whose relatives count), "calls" or "tree"."""
        from matplotlib import pyplot

        from phylocause.classify import figures

        return figures.choose(kind, self._trained.sample)(self, pyplot.figure, **options)

    @cached_property
    def idata(self) -> "xr.DataTree":
        """With several trees, their chains stand side by side, with a coordinate `tree`."""
        import xarray as xr

        each, sample = self._trained.draws[: self._trained.n_trees], self._trained.sample
        arrays = {name: np.concatenate([draws.posterior[name] for draws in each]) for name in each[0].posterior}
        chains, draws = arrays["shrinkage"].shape
        used = {dim for name in arrays for dim in DIMENSIONS.get(name, ())}
        coords: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(draws)}
        coords |= {dim: own for dim, own in self._record.spec.coordinates.items() if dim in used}
        if len(each) > 1:
            coords["tree"] = ("chain", np.repeat(chosen_trees(self.study), chains // len(each)))
        posterior = {name: (("chain", "draw", *DIMENSIONS.get(name, ())), own) for name, own in arrays.items()}
        observed = {
            "features": (("species", "feature"), sample.measures.values),
            "label": ("species", np.array([*sample.classes, ""], object)[sample.label]),
        }
        groups = {
            "posterior": xr.Dataset(
                posterior, coords, {"inference_library": "phylocause", "converged": int(self.converged)}
            ),
            "observed_data": xr.Dataset(observed, {"species": sample.names, "feature": list(sample.features)}),
        }
        return xr.DataTree.from_dict(groups)

    @property
    def notes(self) -> list[str]:
        return [*self.study.notes, *self._record.spec.notes]

    def _paragraphs(self) -> list[str]:
        from phylocause.classify.sentences import paragraphs

        return paragraphs(self)

    def _page(self, *, brief: bool) -> Page:
        from phylocause.classify.page import fit_page

        return fit_page(self, brief=brief)

    def _store(self) -> "tuple[dict[str, Any], dict[str, xr.Dataset]]":
        import xarray as xr

        from phylocause.arrays import store_diagnostics, store_inputs

        facts, each = store_inputs(self._record.spec, self._record.settings), self._trained.draws
        facts["experts"] = [
            {"thinning": draws.thinning} | (store_diagnostics(draws.diagnostics) if draws.diagnostics else {})
            for draws in each
        ]
        return facts, {
            f"expert_{number}": xr.Dataset({name: (("kept", f"{name}_axis"), getattr(draws, name)) for name in _KEPT})
            for number, draws in enumerate(each)
        }

    @classmethod
    def _restore(cls, facts: Mapping[str, Any], groups: "xr.DataTree") -> Self:
        from phylocause.arrays import restore_diagnostics, restore_inputs

        spec, settings, each = specify_classifier(*restore_inputs(facts)), Settings(**facts["settings"]), []
        for number, own in enumerate(facts["experts"]):
            chains = slice(number * settings.chains, (number + 1) * settings.chains)
            posterior = {str(name): array.values[chains] for name, array in groups.root["posterior"].data_vars.items()}
            points, latent, labels = (np.asarray(groups[f"expert_{number}/{name}"]) for name in _KEPT)
            diagnostics = restore_diagnostics(own) if "diagnostics" in own else None
            each.append(Draws(posterior, points, latent, labels, diagnostics, own["thinning"]))
        return cls(ClassifierRecord(spec, Bayesian(spec.sample, spec.options, settings, each)), facts["versions"])
