"""Reading a truth, and runs that were made elsewhere."""
