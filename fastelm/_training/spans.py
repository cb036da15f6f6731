"""Work on a few rows at a time, where each has a score for every one of many classes."""

_MOST_CELLS = 1 << 19  # 4 MB, of which a sum may need several


def row_spans(n_rows: int, n_columns: int) -> list[slice]:
    """Just one, unless the classes are many or the rows very many."""
    step = max(1, _MOST_CELLS // n_columns)
    return [slice(start, start + step) for start in range(0, n_rows, step)]
