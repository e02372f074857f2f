"""Using a trained model by name."""
