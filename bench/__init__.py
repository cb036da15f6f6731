"""Benchmarks: asv's suite, and commands that measure fastelm beside its peers."""
