"""scripts/check-includes finds each way to depend upwards or in a circle."""

import subprocess
from pathlib import Path

import pytest

CHECKER = Path(__file__).resolve().parents[2] / "scripts/check-includes"
SOUND = {
    "base/low.h": "int low(void);",
    "base/low.c": '#include "base/low.h"\nint low(void) { return 1; }',
    "wire/summon.h": "",
    "ops/high.h": "struct High {\n  int member;\n};\nint high(void);",
    "ops/high.c": '#include "ops/high.h"\n#include "base/low.h"\nint high(void) { return low(); }',
    "ops/peer.h": "int peer(void);",
    "ops/peer.c": '#include "ops/high.h"\nint peer(void) { return high(); }',
    "gate/gate.c": '#include "wire/summon.h"',
}
# A line to add to a file of SOUND, and the start of the complaint about it.
FAULTS = {
    "include": (
        "base/low.c",
        '#include "ops/high.h"',
        "3: includes ops/high.h, but ops/ lies above base/; move",
    ),
    "angle brackets": ("base/low.h", "#include <ops/high.h>", "2: includes ops/high.h, but ops/ lies above"),
    "extern": (
        "base/low.c",
        "int high(void), (*up)(void) = high;",
        "3: uses high of ops/high, but ops/ lies",
    ),
    "forward type": ("base/low.h", "typedef struct High High;", "2: names struct High of ops/high, but ops/"),
    "include cycle": ("ops/high.c", '#include "ops/peer.h"', "4: includes ops/peer.h, in the cycle ops/"),
    "symbol cycle": (
        "ops/high.c",
        "int peer(void), (*back)(void) = peer;",
        "4: uses peer of ops/peer, in the",
    ),
    "no layer named": ("ops/high.c", '#include "peer.h"', '4: "peer.h" names no header of a layer; write it'),
    "relative": ("base/low.c", '#include "../ops/high.h"', '3: "../ops/high.h" names no header of a layer'),
    "gate": ("gate/gate.c", '#include "base/low.h"', "2: includes base/low.h, but the gate is a separate"),
    "stray file": ("extras/stray.c", "int stray;", "1: is in no layer; move it to one of base, "),
}


def check(folder: Path, files: dict[str, str]) -> subprocess.CompletedProcess[str]:
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    return subprocess.run([CHECKER, "."], cwd=folder, capture_output=True, text=True)


def test_a_sound_tree_passes(tmp_path: Path) -> None:
    result = check(tmp_path, SOUND)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(("file", "line", "complaint"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named_with_its_place(tmp_path: Path, file: str, line: str, complaint: str) -> None:
    result = check(tmp_path, SOUND | {file: f"{SOUND.get(file, '')}\n{line}"})
    assert result.returncode == 1
    assert f"{file}:{complaint}" in result.stderr


def test_what_cannot_be_checked_does_not_pass(tmp_path: Path) -> None:
    assert "holds no C files" in check(tmp_path, {}).stderr
    result = check(tmp_path, SOUND | {"base/low.c": "this is not C"})
    assert result.returncode == 1
    assert "symbols cannot be checked" in result.stderr
