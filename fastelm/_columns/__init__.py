"""Input columns to the numbers that networks read, and back. It knows of no network.

Start at `coding.py`, which says what a kind of column must know, and `encoders.py`, which lists the
kinds. `encoding.py` adds crosses, scaling and the profile, in the ways that the methods ask for.
"""
