"""Running models: `Experiment`, and the scoring, store, workers and tuning under it."""
