"""False positives, power and coverage in Felsenstein's worst case, beside PGLS. Exits with 1 if a target is missed."""

import argparse
import math
import sys
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd

import phylocause as pc
from phylocause.models.verdicts import Verdict

CLADE = 20
COLUMNS = ("phylocause", "PGLS", "PGLS with lambda", "Singular", "Unconverged")


@dataclass(frozen=True)
class Scenario:
    question: str  # "false positives", "power" or "coverage"
    name: str
    shape: str
    jump_variance: float
    slope: float = 0.0
    process: str = "lambda"
    causes: tuple[str, ...] = ("x",)
    jumping: tuple[str, ...] = ("x", "z", "y")
    n_events: int = 1
    speed_up: float = 1.0


def scenarios() -> list[Scenario]:
    found = []
    for shape in ("star", "yule"):
        null = "false positives"
        found += [Scenario(null, "default", shape, variance) for variance in (0, 1, 10, 100, 1000)]
        found += [Scenario(null, "one fast clade", shape, 0, speed_up=10)]
        for variance in (10, 1000):
            found += [Scenario(null, name, shape, variance, process=name) for name in ("brownian", "ou")]
            found += [Scenario(null, "three traits", shape, variance, causes=("x", "z"))]
            found += [Scenario(null, "three events", shape, variance, n_events=3)]
            found += [Scenario(null, "one fast clade", shape, variance, speed_up=10)]
        found += [Scenario("power", f"slope {slope}", shape, 0, slope) for slope in (0.3, 0.5, 0.8)]
        for name, jumping in {"both jump": "xy", "x jumps": "x", "y jumps": "y"}.items():
            found += [Scenario("coverage", name, shape, v, 0.5, jumping=tuple(jumping)) for v in (10, 1000)]
        found += [Scenario("coverage", "neither jumps", shape, 0, 0.5)]
    return found


def simulate(scenario: Scenario, rng: np.random.Generator) -> pc.Study:
    tree = pc.simulate.two_clades(CLADE, shape=scenario.shape, seed=rng)
    names = [*scenario.causes, "y"]
    stem = tree.common_ancestor(tree.tips[CLADE:])
    lengths = np.where(np.isin(np.arange(tree.n_nodes), [0, stem]), 0, tree.length)
    nodes = [stem, *rng.choice(tree.n_nodes, scenario.n_events - 1, replace=False, p=lengths / lengths.sum())]
    jumps = [
        (
            tree.tips_below(node),
            {n: rng.normal(0, math.sqrt(scenario.jump_variance)) for n in names if n in scenario.jumping},
        )
        for node in nodes
    ]
    # A clade evolves faster if its branches are longer; the fit sees the true lengths.
    stretched = pc.Tree(
        tree.parent, tree.length * np.where(np.arange(tree.n_nodes) > stem, scenario.speed_up, 1), tree.labels
    )
    study = pc.simulate.traits(stretched, graph(scenario), {"x -> y": scenario.slope}, jumps=jumps, seed=rng)
    return pc.Study(tree, study.traits)


def graph(scenario: Scenario) -> str:
    return "; ".join(f"{cause} -> y" for cause in scenario.causes)


def trial(task: tuple[Scenario, int]) -> dict[str, bool]:
    scenario, number = task
    rng = np.random.default_rng([zlib.crc32(repr(scenario).encode()), number])
    study = simulate(scenario, rng)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pc.ConvergenceWarning)
        model = pc.Model(graph(scenario), study, process=scenario.process)
        record = model.fit(chains=2, cores=1, seed=rng)._record
    # Bayes factors take no part in a verdict, so this reads the record and leaves them out.
    effect, verdict = record.estimates(True).loc["x -> y"], record.judgements["x -> y"].verdict
    peers = [pc.pgls(study, graph(scenario), process=name).coefficients.loc["x"] for name in ("brownian", "lambda")]
    if scenario.question == "coverage":
        answers = [row["low"] <= scenario.slope <= row["high"] for row in (effect, *peers)]
    else:
        answers = [verdict == Verdict.REPLICATED, *(row["p_value"] < 0.05 for row in peers)]
    return dict(zip(COLUMNS, [*answers, verdict == Verdict.SINGULAR, bool(record.problems)], strict=True))


def meets_target(scenario: Scenario, trials: pd.DataFrame) -> bool:
    """Each target is allowed two Monte Carlo standard errors."""
    rate, n = trials["phylocause"].mean(), len(trials)
    if scenario.question == "false positives":
        return rate <= 0.07 + 2 * math.sqrt(0.07 * 0.93 / n)
    if scenario.question == "coverage":
        return rate >= 0.90 - 2 * math.sqrt(0.90 * 0.10 / n)
    lost = trials["PGLS"].astype(float) - trials["phylocause"]
    return lost.mean() <= 0.05 + 2 * lost.sem()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=500, help="data sets for each scenario")
    parser.add_argument("--only", default="", help="run the scenarios whose description holds this text")
    parser.add_argument("--cores", type=int)
    arguments = parser.parse_args()
    print(f"| Question | Scenario | Clades | Jump variance | {' | '.join(COLUMNS)} | Target |")
    print("| --- " * 10 + "|")
    missed = 0
    with ProcessPoolExecutor(arguments.cores) as pool:
        for scenario in scenarios():
            label = f"{scenario.question} | {scenario.name} | {scenario.shape} | {scenario.jump_variance:,}"
            if arguments.only in label:
                tasks = [(scenario, number) for number in range(arguments.sets)]
                trials = pd.DataFrame(pool.map(trial, tasks, chunksize=10))
                is_met = meets_target(scenario, trials)
                missed += not is_met
                rates = " | ".join(f"{rate:.1%}" for rate in trials.mean())
                print(f"| {label} | {rates} | {'met' if is_met else 'MISSED'} |", flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
