"""The classical classifiers: LDA, QDA, pFDA, and any of scikit-learn's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from phylocause.classify.calls import class_table, likeliest
from phylocause.classify.model import as_study
from phylocause.data.study import Study
from phylocause.files import FilePath
from phylocause.graphs.errors import InputError, listing, warn
from phylocause.graphs.files import Savable
from phylocause.graphs.text import Text
from phylocause.models.checks.classifying.scores import confusion
from phylocause.models.classical.pfda import LAMBDAS
from phylocause.models.classify.baselines import Baseline, Estimated, Flexible, Gaussian, Recorded
from phylocause.models.classify.reading import NO_TREE, has_usable_trees, named_rows, read_new, read_sample, row_names
from phylocause.models.classify.sample import Sample
from phylocause.models.classify.spec import as_names, classifier_graph, read_class_prior, require_independent, roles
from phylocause.wording import joined

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Data = Study | pd.DataFrame
type Features = str | Sequence[str]
type ClassPrior = str | Mapping[Any, float]


class DiscriminantFit(Savable):
    """A classical classifier. `pc.cross_validate` and `pc.audit` say how far to trust it."""

    def __init__(self, name: str, study: Study, label: str, trained: Baseline) -> None:
        self.name, self.study, self._label, self._trained = name, study, label, trained

    def _remade_by(self) -> tuple[Any, ...]:
        trained, sample = self._trained, self._trained.sample
        if type(trained) is Estimated:
            trained = Recorded(sample, repr(trained.estimator), trained.predict(np.arange(len(sample.names))))
        return type(self), self.name, self.study, self._label, trained

    def classes(self, new: pd.DataFrame | None = None) -> pd.DataFrame:
        """A row for each unlabelled species, or each row of `new` measurements, with a probability for each class."""
        sample = self._trained.sample
        if new is None:
            return class_table(self._trained.predict(sample.unlabelled), sample.names[sample.unlabelled], sample)
        new = named_rows(new, self._label)
        found = self._trained.predict(*read_new(self.study, sample, new, {}))
        return class_table(found, np.array(row_names(new.index)), sample)

    def calls(self, new: pd.DataFrame | None = None) -> pd.DataFrame:
        """Each species' likeliest class, and its probability."""
        return likeliest(self.classes(new))

    @property
    def training_confusion(self) -> pd.DataFrame:
        """The training species as the fit itself calls them, which flatters it. The truth is in the rows."""
        sample = self._trained.sample
        rows = sample.labelled[self._trained.is_complete[sample.labelled]]
        table = confusion(self._trained.predict(rows), sample.label[rows]).astype(int)
        return pd.DataFrame(table, pd.Index(sample.classes, name="truth"), pd.Index(sample.classes, name="call"))

    def plot(self, kind: str = "regions", **options: Any) -> "Figure":
        """ "regions" (options `features`, a pair, and for pFDA `species`, whose tip is used), "calls" or "tree"."""
        from matplotlib import pyplot

        from phylocause.classify import figures

        return figures.choose(kind, self._trained.sample)(self, pyplot.figure, **options)

    def report(self, path: FilePath) -> Path:
        """Write one self-contained HTML file, with each species left out in turn, and return its path."""
        from phylocause.classify.page import baseline_page
        from phylocause.report.page import write_report

        return write_report(baseline_page(self), path)

    def summary(self) -> str:
        sample = self._trained.sample
        title = f"{self.name} of '{self._label}' on {joined(sample.features)}, from {len(sample.labelled):,} species."
        calls = self.calls().round(3).to_string(max_rows=30) if len(sample.unlabelled) else "No species is unlabelled."
        return Text(f"{title}\n{calls}")

    def __repr__(self) -> str:
        return self.summary()


class FlexibleFit(DiscriminantFit):
    """What `pc.pfda` gives. With several trees, `classes` is their mean, and the rest is for the first."""

    _trained: Flexible

    @property
    def pagel_lambda(self) -> float:
        return self._trained.pagel_lambda

    @property
    def lambda_search(self) -> pd.Series:
        """The residual sum of squares at each lambda. It is not a likelihood, and does not measure classification."""
        return pd.Series(self._trained.losses, pd.Index(LAMBDAS, name="pagel_lambda"), name="rss")

    @property
    def eigenvalues(self) -> np.ndarray:
        return self._trained.solved[0].eigenvalues[0]

    @property
    def variates(self) -> pd.DataFrame:
        return pd.DataFrame(self._trained.solved[0].variates[0], self._trained.sample.names[self._trained.is_complete])

    @property
    def centroids(self) -> pd.DataFrame:
        return pd.DataFrame(self._trained.solved[0].centroids[0], list(self._trained.sample.classes))

    def by_tree(self) -> pd.DataFrame:
        """`classes()` on each tree that was used."""
        sample = self._trained.sample
        tables = [class_table(own, sample.names, sample).iloc[sample.unlabelled] for own in self._trained.solved[1]]
        return pd.concat(dict(enumerate(tables)), names=["tree"])


def lda(
    study: Data, label: str, features: Features, *, class_prior: ClassPrior = "frequencies", divisor: str = "moment"
) -> DiscriminantFit:
    """Linear discriminant analysis, which ignores the tree. The scatter is over n - classes, or for "mle" over n.

    `divisor` is "moment" or "mle", and the other arguments are as in `pc.classifier`.
    """
    return _gaussian("LDA", study, label, features, class_prior, divisor)


def qda(
    study: Data, label: str, features: Features, *, class_prior: ClassPrior = "frequencies", divisor: str = "moment"
) -> DiscriminantFit:
    """Quadratic discriminant analysis. Each class's scatter is over its n - 1, or for "mle" over its n.

    `divisor` is "moment" or "mle", and the other arguments are as in `pc.classifier`.
    """
    return _gaussian("QDA", study, label, features, class_prior, divisor)


def discriminant(study: Data, label: str, features: Features, estimator: Any) -> DiscriminantFit:
    """Any scikit-learn classifier or pipeline, on the species' means. Unseeded steps take the seed 0."""
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise InputError(f"`estimator` is a scikit-learn classifier, such as LogisticRegression(), not {estimator!r}.")
    study, sample = _read(study, label, features)
    return DiscriminantFit(type(estimator).__name__, study, label, Estimated(sample, estimator))


def pfda(
    study: Study,
    label: str,
    features: Features,
    *,
    pagel_lambda: float | None = None,
    class_prior: ClassPrior = "equal",
) -> FlexibleFit:
    """Phylogenetic flexible discriminant analysis (Motani & Schmitz 2011), exactly as their R code computes it.

    Unlabelled species take part in the fit, so adding one moves the others.

    Args:
        pagel_lambda: By default, the best of 0, 0.01, ..., 1 on the (first) tree.
        class_prior: "equal", "frequencies", "whitened" (the default in R), or a weight by class.
    """
    study, sample = _read(study, label, features, needs_tree=True)
    _require_room("pFDA", sample)
    if pagel_lambda is not None and not (isinstance(pagel_lambda, int | float | np.number) and 0 <= pagel_lambda <= 1):
        raise InputError(f"`pagel_lambda` lies between 0 and 1, not {pagel_lambda!r}. Leave it out to search.")
    weights = (
        None
        if isinstance(class_prior, str) and class_prior == "whitened"
        else read_class_prior(class_prior, sample.classes)
    )
    trained = Flexible.of(sample, str(class_prior) if weights is None else weights, pagel_lambda)
    if np.isnan(trained.solved[0].probabilities).any():
        raise InputError(
            f"pFDA breaks down at lambda {trained.pagel_lambda:g}: an eigenvalue reaches 1, or a whitened prior is "
            f"negative (the largest eigenvalue is {trained.solved[0].eigenvalues.max():.3f}). Choose another lambda or "
            "prior, or use pc.classifier."
        )
    return FlexibleFit(f"pFDA with lambda {trained.pagel_lambda:g}", study, label, trained)


def _gaussian(
    name: str, data: Data, label: str, features: Features, prior: ClassPrior, divisor: str
) -> DiscriminantFit:
    study, sample = _read(data, label, features)
    if divisor not in ("moment", "mle"):
        raise InputError(f"`divisor` is 'moment' or 'mle', not {divisor!r}.")
    _require_room(name, sample)
    trained = Gaussian(sample, None, 0, read_class_prior(prior, sample.classes), name == "QDA", divisor)
    try:
        trained.fitted  # noqa: B018
    except np.linalg.LinAlgError:
        raise InputError(f"{name} needs each feature to vary freely within each class. Use fewer, or pc.lda.") from None
    return DiscriminantFit(name, study, label, trained)


def _read(data: Data, label: str, features: Features, *, needs_tree: bool = False) -> tuple[Study, Sample]:
    """A method that needs no tree keeps a usable one, for validation by clade."""
    graph = classifier_graph(label, names := as_names(features), [])
    roles(graph, study := as_study(data, label))
    if needs_tree and study.source.startswith(NO_TREE):
        raise InputError("pFDA needs a tree. Pass a Study, or use pc.lda.")
    sample, notes = read_sample(study, label, names, has_tree=needs_tree or has_usable_trees(study), with_errors=False)
    if (has_gap := np.isnan(sample.measures.values).any(axis=1)).any():
        notes.append(
            f"{listing(sample.names[has_gap])} cannot be used, for a missing value. pc.classifier allows those."
        )
    for note in notes:
        warn(note)
    return study, sample


def _require_room(name: str, sample: Sample) -> None:
    rows = sample.labelled[~np.isnan(sample.measures.values[sample.labelled]).any(axis=1)]
    counts = sample.take(rows).counts
    room = counts.min() - 1 if name == "QDA" or counts.min() < 2 else len(rows) - len(counts)
    if len(sample.features) > room:
        raise InputError(
            f"{len(sample.features)} features are more than {name} can support with {len(rows)} complete, labelled "
            f"species, {counts.min()} of them in '{sample.classes[counts.argmin()]}'. Use at most {max(room, 0)}, add "
            "species, or use pc.classifier with tree=False, which shrinks the covariance."
        )
    require_independent(sample, rows)
