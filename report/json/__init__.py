"""The documents that --json prints, as plain dicts and lists.

`diff` and `check` describe a result. `run` describes a run or a folder of runs, and `op` one op, with the
statistics that `contents` reads from its operands. `facts` has the keys that they share, such as `module`.
`show` and `ls` make their text from these same dicts.

The keys are public: add to them, but do not rename or remove one. JSON has no NaN or Inf and knows no NumPy
types, so numbers from a run go through `json_number` or `plain`, in `values`.
"""
