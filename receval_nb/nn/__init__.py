"""What the neural models are built on: the trainer, batches, layers, losses and encodings. It needs torch.

In shapes, T is the number of events in a batch, N the number of items and D the width.
"""
