"""From rows to a fitted model. Start at `train.py`, then a learner such as `published.py`."""
