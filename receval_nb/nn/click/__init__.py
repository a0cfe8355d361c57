"""Shared parts of the click models. Each model summarises a history for a target item, and one head scores that.

In shapes, R is the number of rows in a batch, T the number of events in its distinct histories, P the
number of (row, event) pairs, and D the width of an item's joined fields.
"""
