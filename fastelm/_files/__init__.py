"""Tables in files, for the command line: CSV, TSV, Parquet, KEEL and ARFF behind one interface."""

from .opening import open_source
from .source import Kind, Piece, ReadOptions, Source, Wanted

__all__ = ["Kind", "Piece", "ReadOptions", "Source", "Wanted", "open_source"]
