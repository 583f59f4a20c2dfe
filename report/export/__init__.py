"""Files for other tools to read.

`arrays` writes one op's operands and scalars as a NumPy .npz file, `timeline` writes ops as a trace for
Perfetto, and `junit` writes a diff's verdict as XML for CI. Operands and runs can be larger than memory, so
the first two stream their output. `check --reference` reads an exported .npz back by its keys, such as
`arg0_after`: compare/check/expected.py must follow any change to them.
"""
