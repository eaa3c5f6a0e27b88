"""Trained models at work: predicting, scoring, saving and loading. No Lightning, Hydra or W&B."""
