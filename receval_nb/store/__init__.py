"""The store: the keys of fits, runs and checkpoints, and their files. No other part knows those files."""
