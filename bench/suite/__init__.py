"""The benchmarks that `asv run` tracks from commit to commit."""
