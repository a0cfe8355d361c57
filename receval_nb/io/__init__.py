"""Reading files and frames into tables of ids, numbers and times, and writing files atomically."""
