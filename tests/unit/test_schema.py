"""The one schema reaches the native agent and the file unchanged."""

import sys

import rig
from synthetic import SyntheticRun

HEADER = "agent/native/base/schema.h"
DEFINITIONS = "SELECT type, name, sql FROM sqlite_master ORDER BY name"


def test_the_native_header_is_current():
    written = rig.run(sys.executable, rig.ROOT / "scripts/build-schema", status=0).stdout
    assert (rig.ROOT / HEADER).read_text() == written, f"run .venv/bin/python scripts/build-schema >{HEADER}"


def test_a_new_run_has_the_tables_of_format_1_and_the_seal(tmp_path):
    with SyntheticRun(tmp_path / "new.hiptrace"):
        pass
    released, new = (
        [(kind, name, text.replace(" (", "(").split()) for kind, name, text in rig.execute(path, DEFINITIONS)]
        for path in (rig.ROOT / "tests/fixtures/format1_good.hiptrace", tmp_path / "new.hiptrace")
    )
    assert [entry for entry in new if entry[1] != "seals"] == released, (
        "see 'Changing the format' in docs/architecture.md"
    )
