"""A long wait is announced for a model that has no epochs."""

from helpers import Noise, evaluate

from receval_nb.experiment import progress


def test_slow_runs_announce_how_long_the_rest_may_take(split, monkeypatch, capsys):
    class Clock:
        now = 0.0

        @classmethod
        def monotonic(cls):
            return cls.now

    class Slow(Noise):
        def fit(self, train, *, seed, validate):
            super().fit(train, seed=seed, validate=validate)
            Clock.now += 3600

    monkeypatch.setattr(progress, "time", Clock)
    evaluate(split, [Noise()], seeds=range(4))
    assert "At this pace" not in capsys.readouterr().err
    evaluate(split, [Slow()], seeds=range(4))
    assert capsys.readouterr().err.count("may take 3 hours") == 1
