"""Every link between pages leads to a file and a heading, and so does every page that the source names."""

import re
from pathlib import Path

import pytest
import rig

FOLDERS = ("agent", "benchmarks", "cli", "collector", "compare", "docs", "examples", "model", "report")
FOLDERS += ("store", "tests", "workflows")
FILES = sorted(
    [*rig.ROOT.glob("*.md"), *(path for name in FOLDERS for path in (rig.ROOT / name).rglob("*.*"))]
)
CODE = re.compile(r"^ *```.*?^ *```$", re.MULTILINE | re.DOTALL)


def anchors_of(page: Path) -> set[str]:
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.+)$", CODE.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_broken(link: str, source: Path, base: Path) -> bool:
    name, _, anchor = link.partition("#")
    target = base / name if name else source
    return not target.exists() or bool(anchor and anchor not in anchors_of(target))


@pytest.mark.parametrize(
    "page", [path for path in FILES if path.suffix == ".md"], ids=lambda page: str(page.relative_to(rig.ROOT))
)
def test_links_of_a_page(page):
    prose = re.sub(r"`[^`\n]*`", "", CODE.sub("", page.read_text()))
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose)
    assert [link for link in links if is_broken(link, page, page.parent)] == []


def test_pages_that_the_source_names():
    sources = [path for path in FILES if path.suffix in (".py", ".c", ".h", ".hip", ".js", ".html")]
    named = [
        (link, path)
        for path in sources
        for link in re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", path.read_text())
    ]
    assert named
    assert [(link, path) for link, path in named if is_broken(link, path, rig.ROOT)] == []
