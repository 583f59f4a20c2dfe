"""Measures hiptrace against its targets. The exit status is 1 if any was missed."""

import argparse
import sys

import check
import diff
import nvidia
import pools
import races
import record
import scale
import shared
import writer
from accuracy import command as accuracy

PARTS = {
    "check": check.main,
    "races": races.main,
    "record": record.main,
    "diff": diff.main,
    "scale": scale.main,
    "writer": writer.main,
    "shared": shared.main,
    "pools": pools.main,
    "nvidia": nvidia.main,
    "accuracy": accuracy.main,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="smaller sizes, for a rough figure")
    accuracy.add_options(parser)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    runtimes, all_met = record.usable_runtimes(), True
    for name in filter(set(options.parts or PARTS).__contains__, PARTS):
        if name in ("record", "diff") and not runtimes:
            print(f"{name}: skipped, as no HIP runtime can run here")
            continue
        for what, measured, target, met in PARTS[name](options if name == "accuracy" else options.quick):
            print(f"{'met   ' if met else 'MISSED'}  {what}: {measured}; target {target}", flush=True)
            all_met &= met
    return 0 if all_met else 1


sys.exit(main())
