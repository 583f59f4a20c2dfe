"""Receives recordings, validates them and writes them to the store."""
