"""Time fastelm and each peer side by side."""
