"""Aligns runs, compares values and assigns blame."""
