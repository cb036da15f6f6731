"""What a fitted model makes of given rows: its reasons, its measures, and how the rows differ."""
