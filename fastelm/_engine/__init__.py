"""The stages of a fit: classes, folds, sample, scaling, networks, solve, score, select."""
