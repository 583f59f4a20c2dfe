"""The one schema reaches the native agent and the file unchanged."""

import sys

import rig
from synthetic import SyntheticRun

HEADER = "agent/native/base/schema.h"
COLUMNS = "SELECT entry.name, columns.* FROM sqlite_master AS entry, pragma_table_info(entry.name) AS columns"


def test_the_native_header_is_current():
    written = rig.run(sys.executable, rig.ROOT / "scripts/build-schema", status=0).stdout
    assert (rig.ROOT / HEADER).read_text() == written, f"run .venv/bin/python scripts/build-schema >{HEADER}"


def test_a_new_run_keeps_the_columns_of_format_1_in_their_places(tmp_path):
    with SyntheticRun(tmp_path / "new.hiptrace"):
        pass
    released, new = (
        set(rig.execute(path, COLUMNS))
        for path in (rig.ROOT / "tests/fixtures/format1_good.hiptrace", tmp_path / "new.hiptrace")
    )
    assert len(released) > 70
    assert released - new == set(), "see 'Changing the format' in docs/architecture.md"
