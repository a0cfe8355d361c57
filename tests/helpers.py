import gc
import importlib
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shortcuts

import receval_nb as rv
from receval_nb.common.arrays import scramble
from receval_nb.io.files import content_hash, file_hash
from receval_nb.models.lookup import make_model
from receval_nb.scoring.scorer import Scorer

#: With these, a time split fits once, and tests only each user's last event.
ONE_FIT = {"refit": False, "targets": "last", "ties": "shuffle"}
COMMANDS = {"receval": ("receval_nb.cli", "main"), "papermill": ("papermill.cli", "papermill")}
# A command's imports take a fifth of a short run, so its process is forked from one that has done them.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "pytest",
        "seaborn",
        "torch._dynamo",  # which any optimiser imports
        "receval_nb.notebook.batch_runner",
        "receval_nb.notebook.start",
        "receval_nb.report",
        *(module for module, _ in COMMANDS.values()),
    ]
)


def log(text, **options):
    """A log from `u1: a b@5; u2: c`. An event without a time comes one step after the one before it."""
    rows = []
    for line in text.split(";"):
        user, events = line.split(":")
        time = 0
        for event in events.split():
            item, _, stated = event.partition("@")
            time = int(stated) if stated else time + 1
            rows.append((user.strip(), item, time))
    return rv.read_log(pd.DataFrame(rows, columns=["user", "item", "timestamp"]), **options)


def unfiltered(**options):
    """Leave-one-out without a filter, as small logs that are worked by hand need it."""
    is_other = any(name in options for name in ("holdout", "test_from", "test_until", "gap"))
    return rv.NextItem(min_user_events=1, min_item_events=1, **({} if is_other else {"holdout": "last"}), **options)


def names(split, items):
    return list(split.train.item_ids[np.asarray(items)])


def value(results, metric, model=None):
    return results.values(model or results.models[0], metric).mean()


class Fixed:
    """Scores items by their ids, the same for every query."""

    deterministic = True

    def __init__(self, scores, dtype=float):
        self.scores, self.dtype = scores, dtype

    def fit(self, train, *, seed, validate):
        self.row = np.array([self.scores.get(item, 0) for item in train.item_ids], dtype=self.dtype)

    def score(self, queries):
        return np.tile(self.row, (len(queries), 1))


def command(name, *arguments, cwd, kernel=False):
    """Run `receval` or `papermill` as a user would, in a process of its own.

    Unless a real `kernel` is asked for, `receval` runs a notebook's cells in that process, and draws no figures.
    """
    words = [name, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as aside:
        stdout, stderr = Path(aside, "stdout"), Path(aside, "stderr")
        process = _FORKS.Process(target=_start, args=(words, cwd, dict(os.environ), stdout, stderr, kernel))
        process.start()
        process.join()
        return subprocess.CompletedProcess(words, process.exitcode, stdout.read_text(), stderr.read_text())


def _start(words, cwd, environment, stdout, stderr, kernel):
    gc.freeze()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for stream, path in ((sys.stdout, stdout), (sys.stderr, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), stream.fileno())
    sys.argv = words
    if not kernel:
        shortcuts.skip_kernels()
        shortcuts.skip_figures(pytest.MonkeyPatch())
    module, function = COMMANDS[words[0]]
    getattr(importlib.import_module(module), function)()


def check_page(browser, path, width, *, figures, shows):
    """Open a page with the network blocked. It must ask for nothing, log no error, and fit its width."""
    context = browser.new_context(viewport={"width": width, "height": 800}, offline=True)
    page, requests, errors = context.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()] and not errors
    assert (
        page.evaluate("[...document.images].map(image => image.naturalWidth > 0 && image.alt != '')")
        == [True] * figures
    )
    assert page.evaluate("[...document.querySelectorAll('nav a:not(.up)')].every(a => document.querySelector(a.hash))")
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    text = page.inner_text("body")
    assert shows in text and not page.query_selector_all("td b, .lead b, script")
    context.close()
    return text


def compiled(folder, body, *, bibliography=False):
    """The log of pdflatex on a two-column paper."""
    if not shutil.which("pdflatex"):
        assert not os.environ.get("RECEVAL_REQUIRE_TOOLS"), "no pdflatex was found"
        pytest.skip("no pdflatex: install TeX Live, with booktabs")
    ending = r"\bibliographystyle{plain}\bibliography{methods/references}" if bibliography else ""
    (folder / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\usepackage[textwidth=7in]{geometry}"
        r"\begin{document}\sloppy " + "\n".join(body) + ending + r"\end{document}"
    )
    latex = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
    for command in (latex, ["bibtex", "paper"], latex, latex) if bibliography else (latex,):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0 and "Warning--" not in done.stdout, done.stdout[-2000:]
    return (folder / "paper.log").read_text("latin-1")


class ByPlace:
    """A model whose scores depend on a query's place in its batch."""

    def __init__(self, model):
        self.model = model

    def fit(self, train, *, seed, validate):
        self.model.fit(train, seed=seed, validate=lambda _: 0.0)
        self.scores = Scorer("inner", self.model, train)

    def score(self, queries):
        scores = self.scores(queries).astype(float)
        return scores + (1 + np.ptp(scores)) * np.arange(len(scores))[:, None]


def assert_checked(model, split):
    """The model passes `check_model`, and the same model fails it once its batch matters."""
    rv.check_model(model, split)
    with pytest.raises(rv.InputError, match="in another batch"):
        rv.check_model(ByPlace(make_model(model, split.train.task)), split)


def edit(folder, change):
    stored = json.loads((folder / "results.json").read_text())
    change(stored)
    (folder / "results.json").write_text(json.dumps(stored))


def reseal(folder):
    """As a forger would: every hash fits again."""

    def hashes(stored):
        stored["hashes"] = {
            "keys": {key: content_hash(value) for key, value in stored.items() if key != "hashes"},
            "files": {name: file_hash(folder / name) for name in stored["files"]},
        }

    edit(folder, hashes)


def evaluate(split, models, **options):
    """The results of the models on a split. A model's error is raised, and nothing is tuned unless it is asked for."""
    return rv.Experiment(None, split, models, **{"trials": 0} | options).run(strict=True)


def validated(split, models, **options):
    return rv.Experiment(None, split, models, **{"trials": 0} | options).validate(strict=True)


def split_under(protocol, data):
    """The split as an experiment makes it, which a retriever needs."""
    return rv.Experiment(data, protocol, ["random"], progress=False).split


def fit_one(split, model, *, seed=0, neural=None):
    experiment = rv.Experiment(None, split, [model], neural=neural, executor=1, trials=0)
    return experiment.model(experiment.names[0], seed=seed)


def tune(split, models, **options):
    return evaluate(split, models, seeds=[0], **options).tuning


def run_robustness(data, split, models, *, only="all", **options):
    (experiment := rv.Experiment(data, split, models, robustness=only, trials=0, **options)).run(strict=True)
    return experiment.robustness


def run_placebos(split, models, *, only="all", kinds=None, **options):
    (experiment := rv.Experiment(None, split, models, placebos=only, placebo_kinds=kinds, trials=0, **options)).run(
        strict=True
    )
    return experiment.placebos


class Noise:
    """Random scores from the seed: the cheapest model that has seeds."""

    def cache_key(self):
        return ()

    def fit(self, train, *, seed, validate):
        self._seed = seed

    def score(self, queries):
        query = scramble(self._seed, queries.users, queries.times, queries.lengths)
        items = np.arange(queries.n_items) if queries.candidates is None else queries.candidates
        return (scramble(query[:, None] + items.astype(np.uint64)) >> np.uint64(11)).astype(np.int64) / 2**53


NOISE = {"model": Noise(), "name": "random"}
