"""From bytes on disk to columns of ids, numbers and times. Every reader builds on these."""
