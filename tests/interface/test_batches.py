import os
import signal
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

import phylocause as pc
from phylocause.cli.main import main
from phylocause.inference import batch
from phylocause.inference.chains import Chains
from support import small_study

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.ConvergenceWarning")


def sample_of_trees():
    study = small_study(15)
    return pc.Study([pc.simulate.yule(15, seed=seed) for seed in range(4)], study.traits)


def fatal_once(folder):
    """A task that notes each start, and kills its worker the first time that it is given 2."""

    def work(number):
        marker = folder / f"{number} {os.getpid()} {time.time_ns()}"
        is_first = not any(folder.glob(f"{number} *"))
        marker.touch()
        if number == 2 and is_first:
            time.sleep(0.5)
            os.kill(os.getpid(), signal.SIGKILL)
        return number**2

    return work


def test_a_cluster_gives_the_same_result_and_survives_a_killed_worker(tmp_path):
    model = pc.Model("x -> y", sample_of_trees(), events=False)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        pc.parallel(cluster.scheduler_address),
    ):
        there = model.fit(seed=1)
        assert batch.run_all(fatal_once(tmp_path), range(6)) == [0, 1, 4, 9, 16, 25]
    assert str(os.getpid()) not in {file.name.split()[1] for file in tmp_path.iterdir()}
    pd.testing.assert_frame_equal(there.effects(), model.fit(seed=1, cores=1).effects(), check_exact=True)


def test_a_killed_local_process_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "_WORTH_PROCESSES", 0.0)
    assert batch.run_all(fatal_once(tmp_path), range(6), cores=2) == [0, 1, 4, 9, 16, 25]
    assert len(list(tmp_path.glob("2 *"))) == 2


def press_ctrl_c(monkeypatch, *, at_round):
    """Send the real signal once a chain has made some draws of that analysis, counted over all fits."""
    sample, rounds = Chains.sample, []

    def watched(self, draws, thinning=1, **options):
        if draws >= 500 and self not in rounds:
            rounds.append(self)
            if len(rounds) == at_round:
                self.work, sent = 4_000_000 // thinning // 100, []
                self.advance = lambda _: sent or (sent.append(os.kill(os.getpid(), signal.SIGINT)), time.sleep(0.2))
        return sample(self, draws, thinning, **options)

    monkeypatch.setattr(Chains, "sample", watched)
    return rounds


def test_an_interrupted_batch_resumes_without_redoing_its_finished_parts(tmp_path, monkeypatch):
    model = partial(pc.Model, "x -> y", events=False)
    expected, first = model(sample_of_trees()).fit(seed=1, cores=1).effects(), model(sample_of_trees())
    with pc.parallel(resume=tmp_path):
        rounds = press_ctrl_c(monkeypatch, at_round=3)
        with pytest.raises(KeyboardInterrupt):
            first.fit(seed=1, cores=1)
        pd.testing.assert_frame_equal(first.fit(seed=1, cores=1).effects(), expected)
        assert len(rounds) == 5
        pd.testing.assert_frame_equal(model(sample_of_trees()).fit(seed=1, cores=2).effects(), expected)
        assert len(rounds) == 5
        assert not model(sample_of_trees()).fit(seed=2, cores=1).effects().equals(expected)


@pytest.mark.parametrize(("kind", "at_round"), [("causal", 1), ("causal", 2), ("regimes", 1), ("markov", 1)])
def test_ctrl_c_keeps_the_draws_so_far(kind, at_round, monkeypatch, tmp_path):
    study = small_study()
    study = pc.Study(study.tree, study.traits.assign(x=study.traits["x"].iloc[1:], z=study.traits["y"] > 0))
    press_ctrl_c(monkeypatch, at_round=at_round)
    run = {
        "causal": pc.Model("x -> y", study).fit,
        "regimes": partial(pc.mixture_ou, study, "y"),
        "markov": partial(pc.mk, study, "z"),
    }[kind]
    fit = pc.load(run(seed=1, cores=1).save(tmp_path / "fit.nc"))
    assert fit.interrupted
    assert 0 < fit.idata["posterior"].sizes["draw"] < 1000
    assert "incomplete" in fit.summary()
    assert "incomplete" in fit.report(tmp_path / "report.html").read_text()
    if kind == "causal":
        assert np.isfinite(fit.predict("x")["mean"]).all()


def test_ctrl_c_on_the_command_line_writes_what_there_is(monkeypatch, tmp_path):
    press_ctrl_c(monkeypatch, at_round=2)
    assert main(["fit", "--example", "mammals", "--cores", "1", "--out", str(tmp_path)]) == 130
    assert pc.load(tmp_path / "fit.nc").interrupted


@pytest.mark.parametrize("source", ["def work(x): return x + {}", "work = lambda x: x + {}"])
def test_a_batch_is_not_resumed_from_code_that_has_since_changed(source, tmp_path, monkeypatch):
    def run(step):
        exec(source.format(step), script := {"__name__": "__main__"})
        monkeypatch.setattr("__main__.work", script["work"], raising=False)
        with pc.parallel(resume=tmp_path):
            return batch.run_all(script["work"], [0, 10], cores=1)

    assert [run(1), run(2), run(1)] == [[1, 11], [2, 12], [1, 11]]
    assert len(list(tmp_path.iterdir())) == 2
