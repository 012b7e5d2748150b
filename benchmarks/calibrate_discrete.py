"""False positives and power with discrete traits, on Yule trees of 100 tips. Exits with 1 if a target is missed."""

import argparse
import sys
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import phylocause as pc
from phylocause import simulate
from phylocause.models.verdicts import STRONG_LOG_BF

# Each has its simulator, and the most false positives allowed, or as a negative number the most power to be lost.
PAIRS = {
    "Darwin's scenario": (simulate.darwin, 0.05),
    "Unreplicated burst": (simulate.burst, 0.05),
    "Independent traits": (partial(simulate.correlated, strength=1), 0.05),
    "Darwin's, with three miscoded tips in each trait": (partial(simulate.darwin, miscoded=3), 0.10),
    "Unrelated, both ten times as fast in one clade": (
        partial(simulate.correlated, strength=1, changes=5, speed_up=10),
        0.10,
    ),
    "Dependent, strength 10, 40 changes": (partial(simulate.correlated, strength=10, changes=40), -0.05),
    "Dependent, strength 5, 40 changes": (partial(simulate.correlated, strength=5, changes=40), -0.05),
    "Dependent, strength 3, 40 changes": (partial(simulate.correlated, strength=3, changes=40), -0.05),
    "Dependent, strength 3, 20 changes": (partial(simulate.correlated, strength=3), None),
}
CAUSES = {
    "One origin, with a jump of SD 10": (partial(simulate.origins, count=1, jump_sd=10), 0.0),
    "Ten origins, no effect": (simulate.origins, 0.10),
    "Ten origins, each with its own jump of SD 1": (partial(simulate.origins, jump_sd=1), None),
    "Ten origins, each with its own jump of SD 4": (partial(simulate.origins, jump_sd=4), 0.10),
    "Ten origins, effect 0.3": (partial(simulate.origins, effect=0.3), -0.10),
    "Ten origins, effect 0.5": (partial(simulate.origins, effect=0.5), -0.10),
    "Ten origins, effect 1": (partial(simulate.origins, effect=1), -0.10),
}


def trial(name: str, number: int) -> tuple[bool, bool, bool, bool]:
    """Whether we found it, whether the peer did, whether it was singular, and whether it went without a verdict."""
    rng = np.random.default_rng([zlib.crc32(name.encode()), number])
    study = (PAIRS | CAUSES)[name][0](seed=rng)
    warnings.simplefilter("ignore", pc.ConvergenceWarning)
    if name in PAIRS:
        test = pc.correlation_test(study, "x", "y", cores=1, seed=rng)
        return test.log_bf > STRONG_LOG_BF, test.pagel_p < 0.05, test.verdict == "singular", not test.converged
    # Bayes factors take no part in this verdict, so this reads the record and leaves them out.
    record = pc.Model("x -> y", study).fit(chains=2, cores=1, seed=rng)._record
    verdict, peer = record.judgements["x[1] -> y"].verdict, pc.pgls(study, "x -> y", process="brownian")
    return (
        verdict == "replicated",
        peer.coefficients["p_value"].iloc[1] < 0.05,
        verdict == "singular",
        bool(record.problems),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200, help="data sets for each scenario")
    parser.add_argument("--only", default="", help="run the scenarios whose name holds this text")
    parser.add_argument("--cores", type=int)
    arguments, missed = parser.parse_args(), 0
    print("| Scenario | phylocause | Pagel or PGLS | Singular | Unconverged | Target |\n" + "| --- " * 6 + "|")
    with ProcessPoolExecutor(arguments.cores) as pool:
        for name, (_, target) in (PAIRS | CAUSES).items():
            if arguments.only in name:
                rates = np.mean(list(pool.map(partial(trial, name), range(arguments.sets), chunksize=5)), axis=0)
                is_met = target is None or round(rates[0] if target >= 0 else rates[1] - rates[0], 9) <= abs(target)
                missed += not is_met
                outcome = "none" if target is None else "met" if is_met else "MISSED"
                print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} | {outcome} |", flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
