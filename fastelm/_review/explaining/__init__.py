"""Shapley values of a model's inputs, estimated from a fixed set of walks.

A walk starts at a typical row, and gives its inputs the explained row's values, one at a time in
a random order. Each input is credited with the change in the score that it makes. The mean credit
over all typical rows and all orders is the input's Shapley value (Štrumbelj and Kononenko, 2014).

Each order is also walked backwards, which makes the credits exact, given the typical row, for any
interaction of two inputs. The score is a sum of networks or stages, so each of those needs only a
few of the walks: their errors average out. The same walks serve every row, so a row's values
don't depend on its batch.
"""
