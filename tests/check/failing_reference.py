"""Gives test_compatibility.py a finding whose keys it can pin."""

import hiptrace


@hiptrace.reference("*")
def never(launch):
    return False
