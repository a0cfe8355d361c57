"""Several datasets' results together: the main table of a paper, and one conclusion."""
