"""What every layer needs: errors, limits, labels, files and threads. It knows of no model."""
