"""Any X as blocks of rows, and a table's cells as numbers, levels or times."""
