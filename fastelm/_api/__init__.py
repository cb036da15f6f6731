"""`fit`, `evaluate`, `Model` and their results."""
