"""Turns results into terminal text, JSON, JUnit, HTML and timelines."""
