"""Scoring predictions that were made outside the kit against the ground truth."""
