"""The test's error rates and power, by simulation. It writes the tables of error_rates.md."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
import simulated_studies as studies
from tables import write_table

PAGE = "../benchmarks/error_rates.md"
TRIALS = 2000
SEEDS = (2, 3, 5, 10)
RATIOS = (0, 1, 3, 10)
MANY_USERS = 2000
SEED_SHARES = (0, 0.1, 0.5, 0.9)


def false_claims() -> Iterator[list[str]]:
    tasks = {"Hits": studies.ranking, "Pooled AUC": studies.pooled_auc}
    for (name, task), design, seeds in itertools.product(tasks.items(), ("deterministic", "unpaired", "paired"), SEEDS):
        cells = [cell(task, seeds, ratio, design, studies.USERS) for ratio in RATIOS]
        many = cell(task, seeds, RATIOS[-1], design, MANY_USERS) if design == "deterministic" else ""
        yield [name, design, str(seeds), *cells, many]


def cell(task: studies.Task, seeds: int, ratio: float, design: str, users: int) -> str:
    single, whole = studies.false_claims(task, seeds, ratio, design, TRIALS, users=users)
    return f"{100 * single:.1f} / {100 * whole:.1f}"


def other_rates() -> Iterator[list[str]]:
    rng = np.random.default_rng(0)

    def verdicts(verdict: str, seeds: tuple[int, ...], effect: float, margin: float) -> list[float]:
        cells = itertools.product(seeds, SEED_SHARES, (False, True))
        each = (partial(studies.normal_study, rng, n, share, 0.2, effect, both=both) for n, share, both in cells)
        return [studies.verdict_rate(study, verdict, margin, TRIALS) for study in each]

    sparse = [
        studies.verdict_rate(partial(studies.nested_hits, rng, users, 0.05, 0.05 + gap), "equivalent", gap, TRIALS)
        for users, gap in itertools.product((30, 100, 1000), (0.005, 0.01, 0.05, 0.1, 0.2))
    ]
    three = studies.verdict_rate(partial(studies.normal_study, rng, 3, 0.1, 0.2, 4), "better", 0, TRIALS)
    detected = [
        studies.detection_rate(partial(studies.normal_study, rng, seeds, share, 0.2, both=both), family, TRIALS)
        for seeds, share, both, family in itertools.product((3, 5, 10), (0.1, 0.9), (False, True), (1, 16))
    ]
    rows = {
        "`equivalent`, for a true difference at the margin": verdicts("equivalent", SEEDS, 4, 4),
        "The same for nested hits, with 30 to 1,000 users": sparse,
        "`equivalent`, for equal models with five seeds and a margin of four standard errors": verdicts(
            "equivalent", (5,), 0, 4
        ),
        "`better`, for four standard errors, with three seeds against none and a tenth of the variance from seeds": [
            three
        ],
        "The detectable difference is detected, with 3 to 10 seeds and families of 1 and 16": detected,
    }
    for name, rates in rows.items():
        yield [name, str(len(rates)), f"{min(rates):.1%}", f"{max(rates):.1%}"]


if __name__ == "__main__":
    write_table("rates", ["Outcome", "Cells", "Lowest", "Highest"], list(other_rates()), page=PAGE, timed=False)
    header = ["Metric", "Baseline", "Seeds", *(f"Ratio {ratio}" for ratio in RATIOS), f"Ratio 10, {MANY_USERS:,} users"]
    write_table("claims", header, list(false_claims()), page=PAGE, timed=False)
