"""Any result, pooled over a sample of trees."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from phylocause.causal import answers
from phylocause.data.study import Study
from phylocause.graphs.errors import ConvergenceWarning, InputError, warn
from phylocause.inference.settings import Settings
from phylocause.model import Model
from phylocause.models.causal.results.interventions import intervene, mediate
from phylocause.models.trees import rules
from phylocause.models.trees.clades import CladeKeys, by_clade, pooled_events
from phylocause.models.trees.each import thinning_notes
from phylocause.models.verdicts import BEST_FIRST, STRONG_LOG_BF, Verdict
from phylocause.progress import progress_bars
from phylocause.report.page import Page
from phylocause.result import Result
from phylocause.trees import draws, page, sentences
from phylocause.trees.model import PooledModel, simulate_each

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PROBLEMS = 3


@dataclass(frozen=True, eq=False)
class PooledRecord:
    study: Study
    fits: Mapping[int, Any]
    settings: Settings

    @property
    def spec(self) -> Any:
        raise InputError("This needs a fit to one tree. Choose one from the pooled result, as in fit.fits[0].")

    @cached_property
    def problems(self) -> list[str]:
        failed = [f"on tree {number + 1:,}, {fit.problems[0]}" for number, fit in self.fits.items() if fit.problems]
        more = [f"{len(failed)} trees failed in all"] if len(failed) > _MOST_PROBLEMS else []
        return failed[:_MOST_PROBLEMS] + more


class PooledFit(Result[PooledRecord]):
    """A fit to each of several trees, pooled at equal weights. It has the tables that the fit to one tree has."""

    kind = "pooled"
    _progress: bool | None = None  # never True, since most tables take no time

    @property
    def fits(self) -> dict[int, Any]:
        """Each tree's own result, by its place in `study.trees`."""
        return dict(self._record.fits)

    @property
    def _first(self) -> Any:
        return next(iter(self._record.fits.values()))

    @cached_property
    def model(self) -> Model:
        model = PooledModel.__new__(PooledModel)
        model._hold(self._record.study, {number: fit.model for number, fit in self.fits.items()})
        return model

    @property
    def notes(self) -> list[str]:
        own = dict.fromkeys(note for fit in self.fits.values() for note in fit.notes)
        return [*thinning_notes(self.study), *own]

    def _each[T](self, ask: Callable[[Any], T]) -> dict[int, T]:
        answers = {}
        with progress_bars(self._progress, "chain") as show, warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the pooled fit warns for them all
            for number, fit in self.fits.items():
                answers[number] = ask(fit)
                show("Pooling", len(answers), len(self._record.fits))
        return answers

    def _tables(self, name: str, *args: Any, **options: Any) -> dict[int, pd.DataFrame]:
        if not hasattr(type(self._first), name):
            raise InputError(f"This is a pool of {type(self._first).__name__} results, which have no `{name}`.")

        def ask(fit: Any) -> pd.DataFrame:
            found = getattr(fit, name)
            return (found(*args, **options) if callable(found) else found).drop(columns="warning", errors="ignore")

        return self._each(ask)

    def by_tree(self, table: str = "effects", *args: Any, **options: Any) -> pd.DataFrame:
        """Any table of the fit to one tree, by name, for every tree. The other arguments are its own."""
        if table == "effects":
            return self._flagged(self._effects(*args, **options)[0])
        return self._flagged(rules.stacked(self._tables(table, *args, **options)))

    def _pooled(self, name: str, draws_of: Callable[[Any], draws.Named] | None = None, **options: Any) -> pd.DataFrame:
        values = draws_of and draws.joined_draws(self._each(draws_of).values())
        return rules.pooled_table(rules.stacked(self._tables(name, **options)), values)

    @cached_property
    def idata(self) -> xr.DataTree:
        """Every tree's chains side by side, with the coordinate `tree` along `chain`."""
        return self._joined(self._each(lambda fit: fit.idata))

    @cached_property
    def ordinary_idata(self) -> xr.DataTree:
        return self._joined(self._each(lambda fit: fit.ordinary_idata))

    def _joined(self, each: Mapping[int, xr.DataTree]) -> xr.DataTree:
        first = next(iter(each.values()))
        trees = np.repeat(list(each), first["posterior"].sizes["chain"])
        groups = {
            name: xr.concat(
                [own[name].to_dataset() for own in each.values()], "chain", data_vars="all", join="outer"
            ).assign_coords(chain=np.arange(len(trees)), tree=("chain", trees))
            for name in ("posterior", "sample_stats")
        }
        attrs = [own["posterior"].attrs for own in each.values()]
        alarm = self.alarm or next((own["warning"] for own in attrs if "warning" in own), "")
        if alarm and self.converged:  # a test's chains run only now
            warn(alarm, ConvergenceWarning)
        groups["posterior"].attrs = attrs[0] | {"thinning": max(own["thinning"] for own in attrs)}
        groups["posterior"].attrs |= {"converged": 0, "warning": alarm} if alarm else {}
        return xr.DataTree.from_dict(groups | {"observed_data": first["observed_data"].to_dataset()})

    @cached_property
    def _known_effects(self) -> dict[bool, tuple[pd.DataFrame, draws.Named]]:
        return {}

    def _effects(self, events: bool = True) -> tuple[pd.DataFrame, draws.Named]:
        """Every tree's table, stacked, and the pooled draws."""
        if events not in self._known_effects:
            tables = self._tables("effects", **({} if events else {"events": False}))
            pairs = {
                number: draws.turned_like(self._first, fit, tables[number], draws.effect_draws(fit, events))
                for number, fit in self.fits.items()
            }
            self._known_effects[events] = (
                rules.stacked({number: table for number, (table, _) in pairs.items()}),
                draws.joined_draws(values for _, values in pairs.values()),
            )
        return self._known_effects[events]

    def _judged(self, table: pd.DataFrame, pooled: pd.DataFrame, main: pd.DataFrame) -> pd.DataFrame:
        """`main` is the pooled table with events allowed, which decides the verdict in both analyses."""
        is_found = (main["low"] > 0) | (main["high"] < 0)
        if of_rates := [name for name in draws.rate_effect_draws(self._first, True) if name in main.index]:
            is_found[of_rates] = main.loc[of_rates, "log_bf"] > STRONG_LOG_BF
        verdicts = {name: own["verdict"].tolist() for name, own in rules.by_row(table)}
        pooled["verdict"] = [rules.pooled_verdict(verdicts[name], is_found[name]) for name in pooled.index]
        # Columns of words or flags describe the graph, and so are the same on every tree.
        others = [name for name in table.select_dtypes(exclude="number") if name != "verdict"]
        pooled[others] = rules.by_row(table)[others].first()
        return pooled[list(table.columns)]

    def _effect_table(self, events: bool = True) -> pd.DataFrame:
        table, values = self._effects(events)
        if table.empty:
            return table.droplevel("tree")
        pooled = rules.pooled_table(table, values)
        return self._judged(table, pooled, pooled if events else self._effect_table())

    def effects(self, events: bool = True) -> pd.DataFrame:
        """The columns of one tree's table, for the pooled posterior. `replicates` is the median over trees."""
        return self._flagged(self._effect_table(events))

    def _uncertainty(self, events: bool = True) -> pd.DataFrame:
        table = self._effects(events)[0]
        shares = {
            f"share_{verdict}": rules.by_row(table[["verdict"]] == verdict)["verdict"].mean()
            for verdict in (Verdict.REPLICATED, Verdict.SINGULAR, Verdict.UNSUPPORTED)
        }
        return rules.variance_split(table.astype({"mean": float, "sd": float})).assign(**shares)

    def tree_uncertainty(self, events: bool = True) -> pd.DataFrame:
        """Each effect's `sd` split into `sd_within` and `sd_between` trees, the latter's share of the variance, and the
        share of trees that give each verdict."""
        return self._flagged(self._uncertainty(events))

    def contrasts(self, events: bool = True) -> pd.DataFrame:
        table = rules.stacked(self._tables("contrasts", events))
        if table.empty:
            return self._flagged(table.droplevel("tree"))
        pooled, main = (
            self._pooled("contrasts", lambda fit, own=own: draws.contrast_draws(fit, own), events=own)  # type: ignore[misc]
            for own in (events, True)
        )
        return self._flagged(self._judged(table, pooled, main))

    @cached_property
    def _keys(self) -> CladeKeys:
        return CladeKeys(self.study.species)

    def _pooled_events(self, *args: Any) -> pd.DataFrame:
        return pooled_events(self._tables("events", *args), self._keys, joins_root=self._first.kind != "regimes")

    @cached_property
    def _event_table(self) -> pd.DataFrame:
        return self._pooled_events()

    def events(self) -> pd.DataFrame:
        """A row for each `clade` of any tree, most probable first.

        `probability` is that the clade exists and has an event. It is `support`, the share of trees with the clade,
        times `probability_if_present`.
        """
        return self._flagged(self._event_table)

    def _parameters(self, events: bool) -> pd.DataFrame:
        if not events and self._first.kind != "causal":
            raise InputError("Only a causal fit keeps an ordinary analysis. Fit the model without events.")
        table = rules.stacked(self._tables("parameters", **({} if events else {"events": False})))
        each = self._each(lambda fit: draws.parameter_draws(fit.idata if events else fit.ordinary_idata))
        worst = rules.by_row(table).agg({"r_hat": "max", "ess_bulk": "min", "ess_tail": "min"})
        pooled = rules.pooled_table(table, draws.joined_draws(each.values())).assign(**worst)
        return pooled.astype({"identified": bool} if "identified" in pooled else {})

    @cached_property
    def _parameter_table(self) -> pd.DataFrame:
        return self._parameters(True)

    def parameters(self, events: bool = True) -> pd.DataFrame:
        """Every parameter. Its diagnostics are the worst that any one tree has."""
        return self._flagged(self._parameter_table if events else self._parameters(False))

    @property
    def verdicts(self) -> dict[str, str]:
        """For each hypothesis and covariate of a regime model, the best verdict among its effects."""
        found, table = {}, self._effect_table()
        for cause in self._first.verdicts:
            names = [effect.name for effect in self._first._record.effects if effect.cause == cause]
            found[cause] = min(table.loc[names, "verdict"], key=BEST_FIRST.index)
        return found

    def _weight_table(self) -> pd.DataFrame:
        table = self._pooled("weights", lambda fit: draws.along(fit.idata, "weight"))
        return table.assign(verdict=pd.Series(self.verdicts, dtype=object))

    def weights(self) -> pd.DataFrame:
        return self._flagged(self._weight_table())

    def bayes_factors(self) -> pd.DataFrame:
        return self._flagged(self._pooled("bayes_factors"))

    def _rate_table(self) -> pd.DataFrame:
        table = self._pooled("rates", draws.rate_draws)
        return table.assign(informed=table["informed"] > 0.5)

    def rates(self) -> pd.DataFrame:
        return self._flagged(self._rate_table())

    def changes(self) -> pd.DataFrame:
        """The mean and SD of the number of changes."""
        return self._flagged(self._pooled("changes"))

    def predict(self, *args: Any, **options: Any) -> pd.DataFrame:
        """Each row's mean and SD, or each state's probability. The arguments are as for one tree."""
        tables = self._tables("predict", *args, **options)
        first = next(iter(tables.values()))
        # Species come in each tree's own order, and new rows in one order but perhaps with repeated names.
        ordered = {n: own.loc[first.index] if first.index.is_unique else own for n, own in tables.items()}
        pooled = rules.pooled_table(rules.stacked({n: own.reset_index(drop=True) for n, own in ordered.items()}))
        flags = dict.fromkeys(first.select_dtypes(bool), bool)
        return self._flagged(pooled.astype(flags).set_axis(first.index))

    def residuals(self, *args: Any, **options: Any) -> pd.DataFrame:
        """The mean over trees."""
        return self._flagged(rules.by_row(rules.stacked(self._tables("residuals", *args, **options))).mean())

    def simulate(self, draws: int = 100, *, seed: int | None = None, **options: Any) -> xr.Dataset:
        """Data sets from the posterior, shared evenly among the trees."""
        self._warn_if_unconverged()
        return simulate_each(self.study, self.fits, draws, self.seed if seed is None else seed, **options)

    def _answers(self, *asked: Any) -> list[answers.Answers]:
        if self._first.kind != "causal":
            raise InputError(f"This is a pool of {type(self._first).__name__} results, which have no interventions.")
        return list(self._each(lambda fit: answers.ask(fit._record, *asked)).values())

    def do(self, settings: Mapping[str, Any], outcome: str | None = None, *, events: bool = True) -> pd.DataFrame:
        return self._flagged(answers.intervention_table(self._answers(events, intervene, settings, outcome), settings))

    def mediation(
        self, cause: str, outcome: str | None = None, *, between: Any = None, events: bool = True
    ) -> pd.DataFrame:
        return self._flagged(answers.mediation_table(self._answers(events, mediate, cause, outcome, between)))

    def ancestral_states(self, *args: Any, **options: Any) -> pd.DataFrame:
        """As `predict`, for the ancestor of each `clade`, over the share of trees (`support`) that have it."""
        table, clades = by_clade(self._tables("ancestral_states", *args, **options), self._keys)
        pooled = rules.pooled_table(table).join(clades).sort_values("support", ascending=False, kind="stable")
        return self._flagged(pooled.reset_index(drop=True))

    def plot(self, kind: str = "overview") -> "Figure":
        """A figure: "estimates" (tree by tree), "events" (by clade), or an "overview" of both."""
        from phylocause.trees.figures import FIGURES

        return self._figure({name: lambda _, new, draw=draw: draw(self, new) for name, draw in FIGURES.items()}, kind)

    def _paragraphs(self) -> list[str]:
        return sentences.paragraphs(self)

    def _page(self, *, brief: bool) -> Page:
        return page.brief_page(self) if brief else page.full_page(self)

    def _store(self) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
        stored = self._each(lambda fit: fit._store())
        facts = {
            "study": self.study.to_json(),
            "settings": dataclasses.asdict(self._record.settings),
            "pooled_kind": self._first.kind,
            "trees": {number: own for number, (own, _) in stored.items()},
        }
        return facts, {
            f"tree_{number}/{name}": group for number, (_, groups) in stored.items() for name, group in groups.items()
        }

    @classmethod
    def _restore(cls, facts: Mapping[str, Any], groups: xr.DataTree) -> Self:
        from phylocause.storage import class_of

        kind, versions = class_of(facts["pooled_kind"]), facts["versions"]
        fits = {
            int(number): kind._restore(own | {"versions": versions}, groups[f"tree_{number}"])
            for number, own in facts["trees"].items()
        }
        return cls(PooledRecord(Study.from_json(facts["study"]), fits, Settings(**facts["settings"])), versions)
