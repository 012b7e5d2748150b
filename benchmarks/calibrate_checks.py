"""How often the checks of a fit raise a false alarm, and how near a clade's influence is to that of a real refit."""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, main

import phylocause as pc

GRAPH, N_STUDIES = "x -> m; m -> y", 100


def alarms(_: Path) -> Iterator[Row]:
    verdicts = []
    for seed in range(N_STUDIES):
        options = {"process": "lambda", "pagel_lambda": 0.8, "event_rate": 1.0, "seed": seed}
        study = pc.simulate.traits(pc.simulate.yule(100, seed=seed), GRAPH, {"x -> m": 0.7, "m -> y": 0.7}, **options)
        verdicts.append(pc.check(pc.Model(GRAPH, study).fit(draws=500, chains=2, seed=seed)).verdicts)
    for name, share in (pd.DataFrame(verdicts) == "flagged").mean().items():
        yield f"`{name}` flags a true model, in {N_STUDIES} studies", f"{share:.0%}", "", "at most 10%", share <= 0.1


def refits(_: Path) -> Iterator[Row]:
    graphs = {
        "mammals": ("log(mass)", "home_range", "log({})"),
        "primates": ("log_skull_length", "log_orbit_area", "{}"),
    }
    for name, (cause, column, form) in graphs.items():
        study, graph = pc.example(name), f"{cause} -> {form.format(column)}"
        for events in (False, True):
            fit = pc.Model(graph, study, events=events).fit(seed=1)
            rows, errors = pc.check(fit, "influence")["influence"].table.head(5), []
            for row in rows.itertuples():
                traits = study.traits
                traits.loc[list(row.clade), column] = np.nan
                refit = pc.Model(graph, pc.Study(study.tree, traits), events=events).fit(seed=1)
                effect = refit.idata.posterior["effect"]
                errors.append(abs(float(effect.mean()) - row.mean) / float(effect.std()))
            yield (
                f"The 5 largest shifts in `{name}`, {'with' if events else 'without'} events, against refits",
                f"off by {np.mean(errors):.2f} of the refit's SD, and at most {max(errors):.2f}",
                "",
                "at most 0.5",
                max(errors) <= 0.5,
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit(main(__doc__, alarms, refits))
