"""References for sort_and_scan.hip: hiptrace check RUN --reference examples/sort_and_scan.py"""

import hiptrace
from hiptrace import references


@hiptrace.reference("sort_single_kernel", "rank_sort")
def sort(keys, sorted_keys, values, sorted_values, size, *bit_range):
    sorted_keys[:size], order = references.stable_sort(keys[:size])
    sorted_values[:size] = references.apply_permutation(values[:size], order)


@hiptrace.reference("single_scan_kernel")
def scan(values, size, initial, totals, plus):
    totals[:size] = references.inclusive_scan(values[:size])
