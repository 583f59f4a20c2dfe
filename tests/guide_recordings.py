"""The runs from a real GPU whose verdicts the guides quote, so that test_docs.py can check them anywhere.

To make them again, run the guides' `record` commands in one folder on an NVIDIA GPU, and then:
python tests/guide_recordings.py FOLDER
"""

import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import rig
from gpu_recordings import anonymise

ARCHIVE = rig.ROOT / "tests/fixtures/guides.tar.xz"
NAMES = ["eager", "fused", "faulty", "faulty-against", "overflow", "sum1", "sum2", "cuda"]
DIGEST_BYTES = 16


def drop_code(path):
    """NVIDIA's kernels are not ours to hand on."""
    images = "SELECT DISTINCT json_extract(code, '$.image.digest') AS image FROM kernels WHERE image NOT NULL"
    for (image,) in rig.execute(path, images):
        digest = bytes.fromhex(image)
        listed = rig.execute(path, "DELETE FROM chunk_lists WHERE digest = ? RETURNING chunks", digest)
        chunks = listed[0][0] if listed else digest
        for start in range(0, len(chunks), DIGEST_BYTES):
            rig.execute(path, "DELETE FROM chunks WHERE digest = ?", chunks[start : start + DIGEST_BYTES])
    rig.execute(path, "DELETE FROM bodies WHERE id NOT IN (SELECT encoding / 2 FROM chunks)")
    rig.execute(path, "UPDATE kernels SET code = json_remove(code, '$.image')")


def shorten_paths(path):
    for table in ("frames", "kernels"):
        relative = "substr(file, instr(file, 'examples/'))"
        rig.execute(path, f"UPDATE {table} SET file = {relative} WHERE file LIKE '%/examples/%'")
        rig.execute(path, f"UPDATE {table} SET file = NULL WHERE file LIKE '/tmp/%'")
    rig.execute(path, "UPDATE frames SET binary = 'program' WHERE binary LIKE '/tmp/%'")


def unpack(folder):
    with tarfile.open(ARCHIVE) as packed:
        for entry in packed:
            (folder / entry.name).write_bytes(packed.extractfile(entry).read())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(ARCHIVE, "w:xz", preset=9) as packed:
        for name in NAMES:
            path = Path(shutil.copy(Path(sys.argv[1], f"{name}.hiptrace"), scratch))
            if name != "cuda":  # Its kernels are those of an example.
                drop_code(path)
            shorten_paths(path)
            anonymise(path)
            entry = tarfile.TarInfo(path.name)
            entry.size = path.stat().st_size
            with path.open("rb") as file:
                packed.addfile(entry, file)
