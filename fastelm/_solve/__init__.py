"""Least squares over given targets and weights, from summaries of blocks. It knows no classes."""
