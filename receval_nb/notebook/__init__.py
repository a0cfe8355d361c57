"""Notebooks: their parameters, the watch on a live kernel, and running and rendering them in batches."""
