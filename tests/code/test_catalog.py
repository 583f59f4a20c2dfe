"""Finding a kernel's code in a live process."""

import contextlib
import ctypes
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import rig
from code_objects import BARE, SCALE, SCALE_LAYOUT, build, compress, launcher, layout

from hiptrace.agent.code import loaded, objects
from hiptrace.agent.code.catalog import Catalog, Variable
from hiptrace.agent.code.elf import segments_of
from hiptrace.agent.code.loaded import Clues, Load
from hiptrace.agent.code.process import Process
from hiptrace.agent.code.references import References
from hiptrace.agent.code.regions import Region

NARROW, WIDE = [(0, 8, "pointer")], [(0, 8, "value"), (8, 8, "pointer")]


@contextlib.contextmanager
def idle(**options):
    """The catalog of a process that does nothing."""
    with rig.started(sys.executable, "-IS", "-c", "print(flush=True); input()", **options) as process:
        process.stdout.readline()
        yield Catalog(process.pid)


@pytest.mark.parametrize("form", ["bare", "plain", 1, 2, 3])
@pytest.mark.toolchain
def test_an_image_in_memory_is_copied_before_it_is_freed(form):
    image = build(BARE).read_bytes() if form == "bare" else build().read_bytes()
    buffer = ctypes.create_string_buffer(image if isinstance(form, str) else compress(image, form))
    catalog = Catalog(os.getpid())
    catalog.add_module_image(1, ctypes.addressof(buffer))
    ctypes.memset(buffer, 0, len(buffer))
    assert layout(catalog.find(SCALE, "gfx90a", Clues(1))) == SCALE_LAYOUT


@pytest.mark.toolchain
def test_equal_names_in_modules_whose_file_is_rewritten_and_deleted(tmp_path):
    with idle(cwd=tmp_path) as catalog:
        for module, path in enumerate([build(), build("-DWIDE")], 1):
            (tmp_path / "jit.co").write_bytes(path.read_bytes())
            catalog.add_module_file(module, "jit.co")
        (tmp_path / "jit.co").unlink()
        assert [layout(catalog.find("plain", "gfx90a", Clues(module))) for module in (1, 2)] == [NARROW, WIDE]
        assert layout(catalog.find("absent", "gfx90a", Clues(1))) is None
        catalog.drop_module(1)
        assert layout(catalog.find("plain", "gfx90a", Clues(1))) is None


@pytest.mark.toolchain
def test_a_large_file_is_not_trusted_once_it_is_rewritten(tmp_path):
    path = shutil.copy(build(), tmp_path / "library.co")
    os.truncate(path, 64 << 20)
    catalog = Catalog(os.getpid())
    catalog.add_module_file(1, str(path))
    assert layout(catalog.find(SCALE, "gfx90a", Clues(1))) == SCALE_LAYOUT
    os.utime(path, (0, 0))
    assert layout(catalog.find("plain", "gfx90a", Clues(1))) is None


@pytest.mark.toolchain
def test_a_program_s_own_kernel_and_its_shadow_variable():
    with rig.started(launcher("-O2", "-g")) as process:
        wrapper, _, counter, _ = (int(word, 16) for word in process.stdout.readline().split())
        bundle = int.from_bytes(Process(process.pid).memory.read(wrapper + 8, 8), "little")
        code = Catalog(process.pid).find("_Z5counti", "gfx906:xnack-", Clues(registration=1, bundle=bundle))
    assert layout(code) == [(0, 4, "value")]
    assert code.kernel.parameters[0].name == "by"
    assert code.variables == [Variable("counter", 4, False, counter)]


class Loader:
    """Keeps code objects in this process as HSA does: the caller's bytes, and a copy of their segments."""

    def __init__(self):
        self.buffers, self.loads = [], []

    def load(self, path):
        data = path.read_bytes()
        whole, image = ctypes.create_string_buffer(data), ctypes.create_string_buffer(1 << 20)
        for each in segments_of(Region.of_bytes(data)):
            image[each.address : each.address + each.size] = data[each.offset : each.offset + each.size]
        self.buffers += [whole, image]
        self.loads.append(
            Load(len(self.buffers), ctypes.addressof(whole), len(data), ctypes.addressof(image))
        )
        return whole

    def find(self, symbol, architecture="gfx90a", **clues):
        return Catalog(os.getpid()).find(symbol, architecture, Clues(**clues, holders=tuple(self.loads)))


@pytest.mark.toolchain
def test_loaded_code_is_told_apart_by_its_gpu():
    loader = Loader()
    loader.load(build(BARE))
    loader.load(build(BARE, "-DWIDE", targets=["gfx1030"]))
    assert [layout(loader.find("plain", gpu)) for gpu in ("gfx90a", "gfx1030")] == [NARROW, WIDE]


@pytest.mark.toolchain
def test_the_only_loaded_code_is_not_taken_if_it_is_another_gpu_s():
    loader = Loader()
    loader.load(build(BARE, "-DWIDE", targets=["gfx1030"]))
    found = loader.find("plain")
    assert (layout(found), found.lacks_code, found.kernel.code_key) == (None, True, None)
    bundle = ctypes.create_string_buffer(build().read_bytes())
    assert layout(loader.find("plain", registration=1, bundle=ctypes.addressof(bundle))) == NARROW


@pytest.mark.toolchain
def test_loaded_code_that_cannot_be_told_apart_must_agree():
    loader = Loader()
    loader.load(build(BARE))
    loader.load(build(BARE, "-DWIDE"))
    assert layout(loader.find("plain")) is None
    agreed = loader.find(SCALE)
    assert (layout(agreed), agreed.kernel.code_hash, agreed.lacks_code) == (SCALE_LAYOUT, None, False)


@pytest.mark.toolchain
def test_many_variants_of_a_kernel_are_each_read_once(monkeypatch):
    loader, variant, parsed = Loader(), build(BARE), []
    for _ in range(70):
        loader.load(variant)
    monkeypatch.setattr(loaded, "CodeObject", lambda code: parsed.append(code) or objects.CodeObject(code))
    catalog, clues = Catalog(os.getpid()), Clues(holders=tuple(loader.loads))
    assert [layout(catalog.find("plain", "gfx90a", clues)) for _ in range(3)] == [NARROW] * 3
    assert len(parsed) == 70


@pytest.mark.toolchain
def test_other_code_in_the_buffer_of_a_loaded_object_is_not_taken_for_it():
    loader = Loader()
    buffer = loader.load(build(BARE, "-DWIDE"))
    assert not loader.find("plain").lacks_code
    other = build(BARE).read_bytes()
    buffer[: len(other)] = other
    found = loader.find("plain")
    assert (layout(found), found.lacks_code, found.kernel.code_key, found.image) == (WIDE, True, None, None)


@pytest.mark.toolchain
def test_a_large_object_is_parsed_once_and_again_only_if_the_cache_is_corrupt(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    large = tmp_path / "large.co"
    large.write_bytes(build(BARE).read_bytes())
    os.truncate(large, 16 << 20)
    loader, parsed = Loader(), []
    loader.load(large)
    monkeypatch.setattr(objects, "References", lambda *code: parsed.append(code) or References(*code))

    def find(_=None):
        return vars(loader.find(SCALE).kernel)

    with ThreadPoolExecutor(4) as ranks:
        first, *others = ranks.map(find, range(4))
    assert (len(parsed), others) == (1, [first] * 3)
    assert first["code"].hash is not None
    (entry,) = (tmp_path / "hiptrace").iterdir()
    entry.write_bytes(entry.read_bytes().replace(first["code"].hash.encode(), b"0" * 16))
    assert (find(), find(), len(parsed)) == (first, first, 2)


def test_a_process_that_is_gone_and_addresses_that_lead_nowhere(tmp_path):
    with idle() as gone:
        pass
    os.mkfifo(tmp_path / "pipe")
    for catalog in (gone, Catalog(os.getpid())):
        catalog.add_module_image(1, 8)
        catalog.add_module_file(2, str(tmp_path / "pipe"))
        nowhere = (Load(1, 8, 4096, 8), Load(2, 2**64 - 1, 2**63, 0))
        for clues in (
            Clues(1),
            Clues(2),
            Clues(bundle=8),
            Clues(bundle=2**64 - 1),
            Clues(handle=8, holders=nowhere),
        ):
            code = catalog.find("_Z4lostv", "gfx90a", clues)
            assert (code.kernel.name, code.kernel.parameters, code.variables) == ("lost()", None, [])
