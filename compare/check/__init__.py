"""Judges one run by itself, or against references."""
