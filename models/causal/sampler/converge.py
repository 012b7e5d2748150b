"""Sampling until the diagnostics pass, or the cap is reached."""

import math

import numpy as np

from phylocause.inference.diagnostics import LEAST_ESS, Diagnostics, diagnose_draws
from phylocause.inference.settings import Progress, Settings
from phylocause.models.causal.draws import Draws
from phylocause.models.causal.sampler.chains import WARM_UP, Chains
from phylocause.models.causal.spec import Spec

_MOST_ROUNDS = 8


def thinning_cap(spec: Spec, settings: Settings) -> int:
    """256 iterations for each draw that is kept; fewer above 4,000 tips, down to 8."""
    if settings.draws * settings.chains <= LEAST_ESS:
        return 1  # no amount of thinning could pass
    return settings.max_thinning or int(np.clip(1_024_000 // len(spec.layout.tips), 8, 256))


def check(draws: Draws) -> Diagnostics:
    return diagnose_draws(draws.in_units, int(draws.diverging.sum()))


def converge(spec: Spec, settings: Settings, progress: Progress) -> tuple[Draws, Diagnostics]:
    """Each round that fails becomes warm-up for a longer one, which keeps as many draws, further apart."""
    stage = "With events" if spec.has_events else "Without events"
    cap = thinning_cap(spec, settings)
    # On a small tree an iteration costs less than checking its draw.
    thinning = min(int(np.clip(1500 // len(spec.layout.tips), 1, 4)), settings.max_thinning or 4)
    done, total = 0, settings.chains * sum(iterations for iterations, _ in WARM_UP)

    def advance(iterations: int) -> None:
        nonlocal done
        done += iterations
        progress(stage, done, total)

    chains = Chains(spec, settings.generators(int(spec.has_events), settings.chains), settings.cores, advance=advance)
    for round_ in range(_MOST_ROUNDS):
        total += settings.chains * settings.draws * thinning
        if round_:
            chains.adapt()
        else:
            chains.warm_up()
        draws = chains.sample(settings.draws, thinning)
        diagnostics = check(draws)
        if diagnostics.converged or thinning >= cap:
            break
        shortfall = 2.5 * LEAST_ESS / max(np.nan_to_num(diagnostics.least_ess), 1.0)
        thinning = min(math.ceil(thinning * np.clip(shortfall, 2, 6)), cap)
    return draws, diagnostics
