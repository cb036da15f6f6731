"""`fit`, `evaluate`, `Model` and their results. Arguments are checked here, and not below."""
