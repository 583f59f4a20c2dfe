"""Finding a kernel's code in a live process."""

import contextlib
import ctypes
import os
import shutil
import sys

import pytest
import rig
from code_objects import BARE, SCALE, SCALE_LAYOUT, build, compress, launcher, layout

from hiptrace.agent.code import catalog as catalog_module
from hiptrace.agent.code.catalog import Catalog, Variable

NARROW, WIDE = [(0, 8, "pointer")], [(0, 8, "value"), (8, 8, "pointer")]
HOLD = "import sys; held = [open(p, 'rb').read() for p in sys.argv[1:]]; print(flush=True); input()"


@contextlib.contextmanager
def holding(*paths, **options):
    """The catalog of a process that has read these files into its heap."""
    with rig.started(sys.executable, "-IS", "-c", HOLD, *paths, **options) as process:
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
    assert layout(catalog.find(SCALE, "gfx90a", module=1)) == SCALE_LAYOUT


@pytest.mark.toolchain
def test_equal_names_in_modules_whose_file_is_rewritten_and_deleted(tmp_path):
    with holding(cwd=tmp_path) as catalog:
        for module, path in enumerate([build(), build("-DWIDE")], 1):
            (tmp_path / "jit.co").write_bytes(path.read_bytes())
            catalog.add_module_file(module, "jit.co")
        (tmp_path / "jit.co").unlink()
        assert [layout(catalog.find("plain", "gfx90a", module=module)) for module in (1, 2)] == [NARROW, WIDE]
        assert layout(catalog.find("absent", "gfx90a", module=1)) is None
        catalog.drop_module(1)
        assert layout(catalog.find("plain", "gfx90a", module=1)) is None


@pytest.mark.toolchain
def test_a_large_file_is_not_trusted_once_it_is_rewritten(tmp_path):
    path = shutil.copy(build(), tmp_path / "library.co")
    os.truncate(path, 64 << 20)
    catalog = Catalog(os.getpid())
    catalog.add_module_file(1, str(path))
    assert layout(catalog.find(SCALE, "gfx90a", module=1)) == SCALE_LAYOUT
    os.utime(path, (0, 0))
    assert layout(catalog.find("plain", "gfx90a", module=1)) is None


@pytest.mark.parametrize("known", ["wrapper", "handle", "nothing"])
@pytest.mark.toolchain
def test_a_program_s_own_kernel_and_its_shadow_variable(known):
    with rig.started(launcher("-O2", "-g")) as process:
        wrapper, handle, counter, _ = (int(word, 16) for word in process.stdout.readline().split())
        clue = {"wrapper": {"wrapper": wrapper}, "handle": {"handle": handle}, "nothing": {}}[known]
        code = Catalog(process.pid).find("_Z5counti", "gfx906:xnack-", **clue)
    assert layout(code) == [(0, 4, "value")]
    assert code.kernel.parameters[0].name == "by"
    assert code.variables == [Variable("counter", 4, False, counter)]


@pytest.mark.toolchain
def test_modules_older_than_the_recording_are_found_in_memory():
    other_device = build("-DWIDE", targets=["gfx1030"])
    with holding(build("--offload-compress"), other_device) as catalog:
        assert layout(catalog.find("plain", "gfx90a")) == NARROW
        assert layout(catalog.find("plain", "gfx1030")) == WIDE
        assert layout(catalog.find("absent", "gfx90a")) is None


@pytest.mark.toolchain
def test_candidates_that_disagree_give_no_layout():
    with holding(build(), build("-DWIDE")) as catalog:
        assert layout(catalog.find("plain", "gfx90a")) is None
        agreed = catalog.find(SCALE, "gfx90a")
    assert (layout(agreed), agreed.kernel.code_hash) == (SCALE_LAYOUT, None)


@pytest.mark.toolchain
def test_an_unfinished_search_gives_no_layout_and_goes_on_later(monkeypatch):
    with holding(build()) as catalog:
        with monkeypatch.context() as patch:
            patch.setattr(catalog_module, "SEARCH_SECONDS", -1)
            assert layout(catalog.find("plain", "gfx90a")) is None
        assert layout(catalog.find("plain", "gfx90a")) == NARROW


def test_a_process_that_is_gone_and_addresses_that_lead_nowhere(tmp_path):
    with holding() as gone:
        pass
    os.mkfifo(tmp_path / "pipe")
    for catalog in (gone, Catalog(os.getpid())):
        catalog.add_module_image(1, 8)
        catalog.add_module_file(2, str(tmp_path / "pipe"))
        for clue in ({"module": 1}, {"module": 2}, {"wrapper": 8}, {"wrapper": 2**64 - 1}, {"handle": 8}):
            code = catalog.find("_Z4lostv", "gfx90a", **clue)
            assert (code.kernel.name, code.kernel.parameters, code.variables) == ("lost()", None, [])
