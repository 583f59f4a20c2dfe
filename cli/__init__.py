"""The command line, one module per verb."""

import gc

# Loading the libraries makes many objects and no garbage. The default of 700 would search them over and over.
gc.set_threshold(50_000)
