"""Turns runs and results into terminal text, JSON, HTML and exported files. It decides no verdict.

`json` makes the documents of --json, `text` what the terminal shows, `html` the page of --html, and `export`
NumPy arrays, JUnit XML and timelines. They share the phrases and columns of `wording`. `selection` picks the
processes and ops that the user asked for, and `files` writes a file whole or not at all.

Names, paths and commands come from the run, which may come from anyone: pass them through `printable` before
they reach a terminal, XML or a page. The keys of the JSON are public, and docs/ lists them.
"""
