"""Any input as blocks of rows; classes, folds and the sample. It knows of no network."""
