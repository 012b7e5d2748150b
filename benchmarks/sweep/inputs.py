"""What the timed calls are given. Each input is made on first use, for `n` tips, specimens, taxa or nodes."""

from functools import cached_property as made
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

import phylocause as pc

SEED = 7


class Inputs:
    def __init__(self, n: int, folder: Path) -> None:
        self.n, self.out, self.rng = n, folder, np.random.default_rng(SEED)

    @made
    def tree(self):
        return pc.simulate.yule(self.n, seed=SEED)

    @made
    def tip(self):
        return self.tree.tips[0]

    @made
    def rates(self):
        each = 0.3 * self.n / self.tree.total_length
        return pd.DataFrame([[0, each], [each, 0]], ["no", "yes"], ["no", "yes"])

    @made
    def frame(self):
        """Continuous x, m and y, binary a and b, a count, and a column with gaps."""
        effects = {"x -> m": 0.5, "m -> y": 0.5}
        own = pc.simulate.traits(self.tree, "x -> m -> y", effects, process="lambda", pagel_lambda=0.7, seed=SEED)
        states = [pc.simulate.markov(self.tree, self.rates, seed=SEED + k).traits["trait"] for k in (1, 2)]
        x = own.traits["x"]
        gaps = x.where(self.rng.random(self.n) > 0.1)
        return own.traits.assign(a=states[0], b=states[1], count=self.rng.poisson(np.exp(1 + x / 2)), gaps=gaps)

    @made
    def study(self):
        return pc.Study(self.tree, self.frame)

    @made
    def tracking(self):
        process = {"x": "brownian", "y": "ou"}
        return pc.simulate.traits(self.tree, "x -> y", {"x -> y": 0.5}, process=process, alpha={"y": 3.0}, seed=SEED)

    @made
    def adapted(self):
        own = pc.simulate.under_regimes(self.regimes, alpha=3, sigma2=1, optimum={"no": 0, "yes": 1}, seed=SEED)
        return pc.Study(self.tree, own.traits.assign(a=self.frame["a"]))

    @made
    def trees(self):
        """`n` trees of 100 tips."""
        one = Inputs(100, self.out)
        lengths = one.tree.length * self.rng.lognormal(0, 0.2, (self.n, one.tree.n_nodes))
        return pc.Study([pc.Tree(one.tree.parent, own, one.tree.labels) for own in lengths], one.frame)

    @made
    def fit(self):
        fit = pc.Model("x -> m -> y", self.study).fit(seed=1, cores=1)
        fit.effects()
        return fit

    @made
    def regimes(self):
        return pc.paint_column(self.study, "a")

    @made
    def models(self):
        return {"chain": "x -> m -> y", "fork": "m <- x -> y", "full": "x -> m -> y; x -> y"}

    @made
    def classical_fits(self):
        return {process: pc.pgls(self.study, "y ~ x", process=process) for process in ("brownian", "lambda")}

    @made
    def graph(self):
        """A chain of `n` nodes, with a short cut from every third."""
        nodes = ["x", *(f"v{k}" for k in range(self.n - 2)), "y"]
        arrows = [*pairwise(nodes), *zip(nodes[::3], nodes[2::3], strict=False)]
        return "dag { " + "; ".join(f"{a} -> {b}" for a, b in arrows) + " }"

    @made
    def classes(self):
        return pc.simulate.classes(self.tree, seed=SEED)

    @made
    def classified(self):
        return pc.classifier(self.classes, "label", ["x1", "x2"]).fit(seed=1, cores=1)

    @made
    def estimator(self):
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression()

    @made
    def ranges(self):
        first = self.rng.uniform(5, 100, self.n)
        return pd.DataFrame({"first_ma": first, "last_ma": first - 5}, self.tree.tips)

    @made
    def image(self):
        """A ring, in `n` thousand pixels."""
        radius = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, int(np.sqrt(1000 * self.n)))] * 2))
        return ((radius > 0.5) & (radius < 0.9)) * 0.8 + 0.1 * self.rng.random(radius.shape)

    @made
    def landmarks(self):
        """Three groups of 15 points in 2D, with allometry. The specimens are named as the tree's tips."""
        group, size = np.arange(self.n) % 3, self.rng.lognormal(0, 0.3, (self.n, 1, 1))
        mean, slope, *own = self.rng.normal(size=(5, 15, 2))
        change = 0.03 * np.array(own)[group] + 0.1 * np.log(size) * slope + self.rng.normal(0, 0.04, (self.n, 15, 2))
        columns = [f"{axis}{point}" for point in range(1, 16) for axis in "xy"]
        frame = pd.DataFrame((size * (mean + change)).reshape(self.n, -1), self.tree.tips, columns)
        return pc.read_landmarks(frame.assign(group=np.array(list("abc"))[group]).rename_axis("specimen"))

    @made
    def with_gaps(self):
        frame = self.landmarks.to_frame()
        frame.loc[frame.index[::5], ["x1", "y1"]] = np.nan
        return pc.read_landmarks(frame)

    @made
    def shapes(self):
        return pc.procrustes(self.landmarks)

    @made
    def points(self):
        return self.rng.normal(size=(self.n, 2))

    @made
    def shape_study(self):
        return pc.shapes.simulate(self.tree, effect=0.5, seed=SEED)

    @made
    def matrix(self):
        return pc.simulate.characters(self.tree, 300, missing=0.2, seed=SEED)

    @made
    def clusters(self):
        return pc.cluster_taxa(self.matrix, seed=1)

    @made
    def network(self):
        return pc.cluster_network([self.clusters] * 2)

    def _written(self, name, write):
        write(path := self.out / name)
        return path

    @made
    def tree_file(self):
        return self._written("tree.nwk", self.tree.write)

    @made
    def table_file(self):
        return self._written("traits.csv", self.frame.rename_axis("species").to_csv)

    @made
    def classes_file(self):
        return self._written("classes.csv", self.classes.traits.to_csv)

    @made
    def regimes_file(self):
        return self._written("regimes.simmap", self.regimes.write)

    @made
    def fit_file(self):
        return self._written("fit.nc", self.fit.save)

    @made
    def models_file(self):
        text = "".join(f"{name}: {graph}\n" for name, graph in self.models.items())
        return self._written("graphs.txt", lambda path: path.write_text(text))

    @made
    def graph_file(self):
        return self._written("graph.txt", lambda path: path.write_text(self.graph))

    @made
    def tps_file(self):
        return self._written("points.tps", lambda path: pc.write_landmarks(self.landmarks, path))

    @made
    def points_file(self):
        return self._written("points.csv", lambda path: pc.write_landmarks(self.landmarks, path))

    @made
    def nexus_file(self):
        rows = "".join(f"{taxon} {''.join(cells)}\n" for taxon, *cells in self.matrix.to_frame().itertuples())
        text = f"#NEXUS\nbegin data;\ndimensions ntax={self.n} nchar=300;\nformat datatype=standard;\nmatrix\n"
        return self._written("matrix.nex", lambda path: path.write_text(f"{text}{rows};\nend;\n"))
