"""Where things are in the checkout."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
CPU_HSA = ROOT / "tests/cpu-hsa"
PROGRAMS = ROOT / "tests/programs"
