"""Small recordings of tests/programs/torch_models.py from a real GPU, for machines that have none.

To make them again, on an NVIDIA GPU: python tests/gpu_recordings.py
"""

import sysconfig
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rig

ARCHIVE = rig.ROOT / "tests/fixtures/pytorch.tar.xz"
NAMES = [
    "overflow-bad-values",
    "overflow-bad-digests",
    "overflow-good-digests",
    "triton_norm-good-digests",
    "triton_norm-bad-digests",
    "generate-good-digests",
    "train-good-digests",
]


def unpacked(folder):
    with tarfile.open(ARCHIVE) as packed:
        for entry in packed:
            (folder / entry.name).write_bytes(packed.extractfile(entry).read())
    return folder


def record(path):
    scenario, variant, capture = path.stem.split("-")
    command = ["python", "torch_models.py", scenario, variant]
    rig.run_hiptrace("record", "--capture", capture, "-o", path, "--", *command, cwd=rig.PROGRAMS, status=0)
    return path


def anonymise(path):
    """Leaves no path of the machine, and no slack in the file."""
    for table, column in (("frames", "binary"), ("frames", "file"), ("kernels", "file")):
        installed = f"substr({column}, instr({column}, '/site-packages/'))"
        rig.execute(
            path, f"UPDATE {table} SET {column} = {installed} WHERE {column} LIKE '%/site-packages/%'"
        )
        for folder in (rig.PROGRAMS, sysconfig.get_path("stdlib")):
            rig.execute(path, f"UPDATE {table} SET {column} = replace({column}, ?, '')", f"{folder}/")
    rig.edit(path, "UPDATE processes SET info = json_set(info, '$.host', 'gpu', '$.environment', json('{}'))")
    rig.execute(path, "VACUUM")


def pack(paths):
    with tarfile.open(ARCHIVE, "w:xz", preset=9) as packed:
        for path in paths:
            anonymise(path)
            entry = tarfile.TarInfo(path.name)
            entry.size = path.stat().st_size
            with path.open("rb") as file:
                packed.addfile(entry, file)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        pack(pool.map(record, [Path(folder, f"{name}.hiptrace") for name in NAMES]))
