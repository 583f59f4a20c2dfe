"""`hiptrace hunt`: finds a divergence by rerunning programs whose values would not all fit on disk.

`runner` records each command once with digests only. The diff of those two runs is the survey: it shows which
launches differ, but not by how much. `plan` holds those launches, and picks the next window of them to record
with values. `search` reruns both commands on that window and compares the values. If they agree within
tolerance it moves on to a wider window, until it finds an origin or has used up its reruns.

A rerun is another execution, and may not repeat the first. If it launches other kernels (a detour), its
launch numbers no longer match the survey's. If the difference does not recur, the digests' verdict stands.
If the reruns are used up while differing launches remain, the verdict is `inconclusive`, not `same`.
Workers may get other tasks in each rerun, so a program that has them is recorded whole, not in windows.
"""
