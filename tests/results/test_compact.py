"""Compact outcomes are small, and give nearly the same numbers."""

import io
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import evaluate

from receval_nb.results.outcome_files import read_run, run_bytes
from receval_nb.results.run import Clicks


def test_compact_click_scores_give_nearly_the_same_numbers_and_stay_as_they_are(click_split):
    results = evaluate(click_split, ["logistic"])
    small = results.compact()
    assert small.summary()["value"].tolist() == pytest.approx(results.summary()["value"].tolist(), abs=1e-3)
    assert small.compact().summary().equals(small.summary()) and not small.summary().equals(results.summary())


def test_compact_click_scores_keep_eleven_binary_digits_of_the_distance_to_either_end():
    tiny = 2.0**-40
    scores = np.array([0, tiny, 0.25 + 2**-14, 0.25 + 2**-12, 0.5, 0.75 - 2**-14, 1 - tiny, 1])
    small = Clicks(scores > 0.4, scores).compact()
    assert small.scores.tolist() == [0, tiny, 0.25, 0.25 + 2**-12, 0.5, 0.75, 1 - tiny, 1]


def test_a_compact_click_run_takes_about_two_bytes_for_each_row(click_split):
    scores = np.random.default_rng(0).beta(1, 2, 100_000)
    run = replace(evaluate(click_split, ["logistic"]).runs[0], outcome=Clicks(scores > 0.5, scores).compact())
    assert len(run_bytes(run)) < 2.5 * len(scores)
    assert np.array_equal(read_run(run_bytes(run), "logistic").outcome.scores, run.outcome.scores)


def test_run_files_use_only_encodings_that_duckdb_and_fastparquet_read(split, click_split):
    for each in (split, click_split):
        (run,) = evaluate(each, ["popularity"]).runs
        group = pq.read_metadata(io.BytesIO(run_bytes(run))).row_group(0)
        used = {name for number in range(group.num_columns) for name in group.column(number).encodings}
        assert used <= {"PLAIN", "RLE", "DELTA_BINARY_PACKED"}
