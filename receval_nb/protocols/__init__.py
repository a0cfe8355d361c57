"""Protocols: they filter, order and split a `Dataset`, and build the queries that models score."""
