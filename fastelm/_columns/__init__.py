"""Input columns to the numbers that networks read, and back. It knows of no network."""
