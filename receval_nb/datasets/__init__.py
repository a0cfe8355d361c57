"""The `Dataset` class, readers for interaction logs and public datasets, and simulated data."""
