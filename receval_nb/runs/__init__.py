"""Runs: the model interface, the scoring loop, the cache, and predictions made elsewhere."""
