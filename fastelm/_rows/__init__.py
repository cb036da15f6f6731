"""Rows with their labels, in partitions: classes, targets, folds, the sample and equal rows."""
