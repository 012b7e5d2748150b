"""Weigh every graph in which body size and activity may act on a primate's orbit. Run it again, and it resumes."""

import itertools

import phylocause as pc

ARROWS = {"size": "log_skull_length -> log_orbit_area", "activity": "activity -> log_orbit_area"}
TRAITS = "log_skull_length; activity; log_orbit_area"

if __name__ == "__main__":
    graphs = {
        " + ".join(chosen) or "neither": "; ".join([TRAITS, *(ARROWS[name] for name in chosen)])
        for count in range(len(ARROWS) + 1)
        for chosen in itertools.combinations(ARROWS, count)
    }
    with pc.parallel(resume="phylocause-results/parts"):
        table = pc.compare(graphs, pc.example("primates"), events=False, method="evidence", seed=1)
    print(table.summary(), table.effects(), sep="\n\n")
    table.report("phylocause-results/graphs.html")
