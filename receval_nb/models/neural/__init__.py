"""Neural models: one trainer, and a file per network. Only this package imports torch.

In shapes, T is the number of events in a batch, N the number of items and D the width.
"""
