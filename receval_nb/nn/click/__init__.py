"""What click backbones are built on. Each sums a history up for a target; one head scores them all.

In shapes, R is the number of rows in a batch, T the number of events in its distinct histories, P the
number of (row, event) pairs, and D the width of an item's joined fields.
"""
