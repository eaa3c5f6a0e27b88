"""The ways of fitting a model, and the job that takes a config to a run directory."""
