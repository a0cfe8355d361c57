"""Runs that are killed, or that meet a full disk, lose little and leave nothing behind."""

import importlib
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from helpers import evaluate

import receval_nb as rv

pytestmark = pytest.mark.slow

TINY = {"preset": "small", "epochs": 5, "width": 8, "threads": 1}
MODELS = {
    "sten": ("NextItem", {"model": "sten", "rate_drop": 0.5, "learning_rate": 0.2, "friends": 1}),
    "din": ("Click", {"model": "din", "dropout": 0.2, "batch_size": 256, "patience": 5}),
}
# It dies in the middle of the fourth epoch.
KILLED = """
import os, signal, receval_nb as rv
from torch.optim.optimizer import register_optimizer_step_post_hook

def dying(*_, steps=[]):
    steps.append(1)
    if len(steps) > {steps}:
        os.kill(os.getpid(), signal.SIGKILL)

register_optimizer_step_post_hook(dying)
world = rv.simulate(users=150, items=160)
split = rv.{protocol}(holdout="last").split(rv.read_log(world.events, friends=world.friends))
rv.Experiment(None, split, [{model}], seeds=[4], neural={neural}, cache="cache").run()
"""
STUBBORN = """
import pathlib, signal, subprocess, sys, time

signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"], start_new_session=True)
pathlib.Path(f"{child.pid}.pid").touch()
time.sleep(120)
"""
SLEEPER = """
import os, time, pathlib
from receval_nb.models.counting import Random

class Sleeper(Random):
    deterministic = False

    def fit(self, train, **options):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(120)
"""


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 4 MB, and a function that leaves it so many bytes."""
    (disk := tmp_path / "disk").mkdir()
    if (
        sys.platform != "linux"
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], capture_output=True).returncode
    ):
        pytest.skip("a tmpfs cannot be mounted here, so a really full disk is not tested")

    def leave(free):
        (disk / "ballast").write_bytes(b"")
        (disk / "ballast").write_bytes(bytes(max(psutil.disk_usage(str(disk)).free - free, 0)))

    yield disk, leave
    subprocess.run(["umount", disk], check=True)


@pytest.mark.parametrize("name", MODELS)
def test_a_killed_run_resumes_and_ends_as_an_unbroken_one(name, data, tmp_path, monkeypatch, capsys):
    torch = pytest.importorskip("torch")
    protocol, model = MODELS[name]

    def finished(cache):
        steps = []
        with importlib.import_module("torch.optim.optimizer").register_optimizer_step_post_hook(
            lambda *_: steps.append(1)
        ):
            experiment = rv.Experiment(
                data, getattr(rv, protocol)(holdout="last"), [model], seeds=[4], neural=TINY, cache=cache
            )
            return experiment.run(), experiment.model(experiment.names[0]).network.state_dict(), len(steps)

    unbroken, expected, all_steps = finished(None)
    script = KILLED.format(protocol=protocol, model=model, neural=TINY, steps=all_steps * 3 // 5)
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    resumed, weights, steps = finished(tmp_path / "cache")
    assert "resumes after epoch 3" in capsys.readouterr().err and steps == all_steps * 2 // 5
    assert resumed.runs[0].curve == unbroken.runs[0].curve and resumed.per_user().equals(unbroken.per_user())
    assert all(torch.equal(weights[key], expected[key]) for key in expected)
    assert not list(tmp_path.glob("cache/store/checkpoints/*"))


def test_a_disk_that_fills_during_a_checkpoint_costs_only_the_store(split, small_disk):
    pytest.importorskip("torch")
    (disk, leave), options = small_disk, {"seeds": [0], "neural": TINY}
    leave(80_000)  # room for one checkpoint, but not for the next beside it
    with pytest.warns(rv.DataWarning, match="checkpoint of sasrec, seed 0 could not be cached.*No space left"):
        cramped = evaluate(split, ["sasrec"], cache=disk, **options)
    assert not list(disk.rglob("*.part"))
    leave(3_000_000)
    for results in (cramped, evaluate(split, ["sasrec"], cache=disk, **options)):
        assert results.per_user().equals(evaluate(split, ["sasrec"], **options).per_user())


@pytest.mark.parametrize("free", [0, 300_000])
def test_a_disk_that_fills_during_save_leaves_the_last_report_whole(split, small_disk, free):
    disk, leave = small_disk
    rv.Report(evaluate(split, ["popularity"])).save(disk / "out")
    report = rv.Report(evaluate(split, ["popularity", "markov"]), split)
    leave(free)
    with pytest.raises(rv.InputError, match="No space left"):
        report.save(disk / "out")
    assert rv.verify(disk / "out") and rv.Results.load(disk / "out").models == ["popularity"]
    leave(3_000_000)
    report.save(disk / "out")
    assert rv.verify(disk / "out") and rv.Results.load(disk / "out/previous/1").models == ["popularity"]


# The command as on a busy machine: nbclient, which looks every second, sees the kernel dead before the clean-up ends.
SLOW_TO_STOP = """
import asyncio, signal
from jupyter_client.manager import AsyncKernelManager
from receval_nb.cli import main

shutdown = AsyncKernelManager.shutdown_kernel

async def slowly(*arguments):
    await shutdown(*arguments)
    await asyncio.sleep(1.2)

AsyncKernelManager.shutdown_kernel = slowly
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


@pytest.mark.parametrize("how", ["SIGTERM", "Ctrl-C", "SIGKILL", "killed kernel"])
def test_no_worker_outlives_its_run(how, world, tmp_path):
    world.events.to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "mine.py").write_text(SLEEPER)
    (tmp_path / "two.yml").write_text(
        "runs: [next_item, {notebook: next_item, name: second, parameters: {events: absent.csv}}]"
    )
    words = ["run", "two.yml", "-p", "models", "mine:Sleeper", "-p", "events", "log.csv", "--jobs", "2"]
    words += ["-p", "holdout", "last"]  # so that two seeds start at once
    words[1] = "next_item" if how == "killed kernel" else words[1]
    run = subprocess.Popen(
        [sys.executable, "-c", SLOW_TO_STOP, *words],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    while len(list(tmp_path.glob("*.pid"))) < 2:
        assert run.poll() is None, run.stderr.read()
        time.sleep(0.1)
    family = psutil.Process(run.pid).children(recursive=True)
    if how == "killed kernel":
        psutil.Process(int(next(tmp_path.glob("*.pid")).stem)).parent().kill()
    else:
        os.killpg(run.pid, signal.SIGINT if how == "Ctrl-C" else getattr(signal, how))
    said = run.communicate(timeout=60)[1]  # the workers hold this pipe too
    assert run.returncode and "Traceback" not in said and "Running second" not in said
    alive = psutil.wait_procs(family, timeout=10, callback=None)[1]
    assert [each.cmdline() for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize(("jobs", "how"), [(1, "SIGINT"), (1, "SIGTERM"), (2, "SIGINT"), (2, "SIGTERM")])
def test_a_signal_ends_a_program_that_ignores_it_and_its_children_and_leaves_no_export(jobs, how, tmp_path):
    (tmp_path / "stubborn.py").write_text(STUBBORN)
    (temporary := tmp_path / "temporary").mkdir()
    steps = [sys.executable, "stubborn.py", "{split}", "{seed}", "{model}"], ["true", "{model}", "{queries}", "{out}"]
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "import receval_nb as rv; data = rv.read_log(rv.simulate(users=60, items=40).events); "
        f"rv.Experiment(data, rv.NextItem(holdout='last'), [rv.Command(*{steps})], executor={jobs}).run()"
    )
    environment = os.environ | {"TMPDIR": str(temporary)}
    run = subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, env=environment, start_new_session=True)
    while len(list(tmp_path.glob("*.pid"))) < jobs:
        assert run.poll() is None
        time.sleep(0.1)
    family = psutil.Process(run.pid).children(recursive=True)
    assert list(temporary.rglob("train.csv"))
    os.killpg(run.pid, getattr(signal, how))
    assert run.wait(timeout=60) and not list(temporary.rglob("*.csv"))
    alive = psutil.wait_procs(family, timeout=5)[1]
    assert [each.cmdline() for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
