"""Readers for datasets in the form their publishers ship them."""
