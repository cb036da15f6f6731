"""Change a learner's tuned numbers, so that small data reaches what only large data would."""

from dataclasses import replace

from fastelm._training.train import LEARNERS


def tune(monkeypatch, method, **settings):
    learner = LEARNERS[method]
    tuned = replace(learner, settings=replace(learner.settings, **settings))
    monkeypatch.setitem(LEARNERS, method, tuned)


def with_rules(monkeypatch, route="ample", **rule_settings):
    """Make small data get rules, and leave them much to learn after one round of stages.

    The route is "ample", for one held-out part; or "sampled", for folds and a sample of 1,500 rows.
    """
    small = dict(round_rules=32, searched_rows=(3000, 3000), easy_rounds=4) | rule_settings
    settings = dict(most_rounds=1, depth=3, rules=replace(LEARNERS["auto"].settings.rules, **small))
    if route == "ample":
        settings |= dict(ample_rows=1000, ample_rare_rows=100)
    else:
        monkeypatch.setattr("fastelm._training.boosted.rows_within_memory", lambda *_: 1500)
    for method in "auto", "boosted":
        tune(monkeypatch, method, **settings)
