"""The page of `diff --html` and `check --html`: one file that works offline.

`diff` and `check` turn a result into one `Track` for each process. Its `sequence` has a row for each aligned
op, kept as NumPy columns since there may be millions. `observed` fills those from a diff, and `spread` adds
where a check's NaN went. `report` chooses what fits on the page, and `columns` writes the rows out.
`details` gives an op's arguments and last writers, `compared` and `values` the pictures of its operands, and
`samples` an estimate of errors that a long diff did not measure. `top` is the verdict, parsed from the
terminal's lines, in which `links` finds the ops. `page` packs all that with plotly and assets/ into the file,
and assets/main.js unpacks it in the browser.

The page must stay small and quick to make however long the run, so every list has a budget, spent first on
the ops that the verdict names. Text from a run is untrusted: pass it through `shown`, and in the scripts add
it only as text nodes, or through `plotText` for plotly.
"""
