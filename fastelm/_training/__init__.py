"""From rows to a fitted model. Start at `train.py`, then a method such as `published.py`."""
