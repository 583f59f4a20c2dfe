#!/bin/sh
# Stands in for a job with one faulty node, for docs/guides/cluster.md: rank 1 runs the solver's bad build.
if [ "$OMPI_COMM_WORLD_RANK" = 1 ]; then exec ./app_bad; else exec ./app_good; fi
