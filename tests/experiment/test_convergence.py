"""A run that is twice as long shows whether training had finished."""

import pytest

import receval_nb as rv

pytest.importorskip("torch")


@pytest.mark.parametrize(("epochs", "status"), [(2, "concern"), (24, "holds")])
def test_a_network_that_was_stopped_early_gains_and_one_that_has_converged_does_not(epochs, status):
    data = rv.read_log(rv.simulate(users=400, items=200).events)
    network = {
        "model": "fpmc",
        "name": "net",
        "epochs": epochs,
        "weight_decay": 0.1,
        "batch_size": 200 if epochs == 2 else 100,
        "width": 16,
        "learning_rate": 0.01,
    }
    models = [network, "markov"]
    experiment = rv.Experiment(
        data, rv.NextItem(holdout="last"), models, seeds=[0, 1, 2], focus="net", convergence="all"
    )
    assert experiment.report().checklist()["status"][2] == status
    assert "not built on rv.nn" in experiment.convergence.skipped["markov"]
