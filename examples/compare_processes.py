"""For each of several traits, weigh the ways in which it may have evolved, and write one table."""

import pandas as pd

import phylocause as pc

PROCESSES = ("iid", "brownian", "ou", "early_burst")

if __name__ == "__main__":
    study, weights = pc.example("mammals"), {}
    for trait in ("log(mass)", "log(home_range)"):
        models = {process: pc.Model(trait, study, process=process, events=False) for process in PROCESSES}
        weights[trait] = pc.compare(models, method="evidence", seed=1)["weight"]
    table = pd.DataFrame(weights).T
    print(table.round(3))
    table.to_csv("process_weights.csv")
