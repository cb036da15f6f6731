"""What a fitted model is, and how it predicts. It knows nothing of how it was trained."""
