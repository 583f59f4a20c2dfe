"""Phrases and layout that the reports share, so that all of them say a thing the same way.

`differences` describes an op and how its operands differ, `results` what reached the host, and `commands`
suggests what to run next. `jobs` names an op by its module and operator, and `steps` several that do one job.
`operands` gives a name, type and shape, `names` shortens kernel names, `stacks` picks from a call stack, and
`layout` has counts, sizes and columns.

Text from a run may hold terminal control codes, which `printable` escapes. `labelled` and `table` in `layout`
apply it to every cell; whoever prints a phrase by another route must apply it.
"""
