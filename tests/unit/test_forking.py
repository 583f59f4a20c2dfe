"""The short cut of `scripts/test fast` shows what the installed program does."""

import pytest
import rig
from forking import run_forked


@pytest.mark.parametrize(("other", "status"), [("format1_good", 0), ("format1_bad", 1), ("absent", 2)])
def test_a_fork_says_what_the_program_says(other, status):
    arguments, folder = ["diff", "format1_good", other], rig.ROOT / "tests/fixtures"
    real = rig.run(rig.HIPTRACE, *arguments, cwd=folder, status=status)
    assert run_forked(arguments, folder, 60) == (status, real.stdout, real.stderr)
