"""From a saved model and a file to predictions and scores."""
