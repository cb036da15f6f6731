"""Change a learner's tuned numbers, so that small data reaches what only large data would."""

from dataclasses import replace

from fastelm._training.train import LEARNERS


def tune(monkeypatch, method, **settings):
    learner = LEARNERS[method]
    tuned = replace(learner, settings=replace(learner.settings, **settings))
    monkeypatch.setitem(LEARNERS, method, tuned)
