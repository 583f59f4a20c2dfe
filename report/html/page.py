"""Puts a report together as one page that needs nothing else."""

import gzip
import hashlib
import json
import re
from base64 import b64encode
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from hiptrace.model.errors import HiptraceError
from hiptrace.model.version import VERSION
from hiptrace.report.files import replacing
from hiptrace.report.html.top import Top
from hiptrace.report.wording.layout import clipped
from hiptrace.report.wording.printable import printable

_ASSETS = Path(__file__).with_name("assets")
_OPERAND_SCRIPTS = ("elements", "grid", "heatmap", "figures", "operand")
# Each after those that it imports.
_SCRIPTS = ("common", "rows", "tree", "chart", "list", *_OPERAND_SCRIPTS, "detail", "main")
_LONGEST_TEXT = 2000


def shown(text: object) -> str:
    """Text from a run, made printable and cut to a length that a page can afford."""
    return clipped(printable(text), _LONGEST_TEXT)


def write_page(path: Path, top: Top, data: dict[str, Any], summarised: Sequence[str]) -> None:
    script, library = _bundle(), _plotly()
    templates = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else shown(value),
    )
    page = templates.from_string(_asset("page.html")).render(
        top=top,
        summarised=summarised,
        version=VERSION,
        style=Markup(_asset("page.css") + _asset("operand.css")),
        script=Markup(script),
        # Only these two scripts may run, whatever a run's text holds.
        script_hashes=[Markup(f"'sha256-{_hash(code)}'") for code in (script, library)],
        data=Markup(_packed(json.dumps(data, allow_nan=False, separators=(",", ":")))),
        plotly=Markup(_packed(library)),
    )
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _bundle() -> str:
    """An inline script cannot import, so the modules are joined, each in a scope of its own."""
    parts = []
    for source in (_asset(f"{name}.js") for name in _SCRIPTS):
        exports = ", ".join(re.findall(r"(?m)^export \w+ (\w+)", source))
        body = re.sub(r"(?m)^import .*\n|^export ", "", source)
        parts.append(f"const {{{exports}}} = await (async () => {{\n{body}return {{{exports}}};\n}})();")
    return "\n".join(parts)


def _plotly() -> str:
    """The JavaScript that the plotly package ships. Importing the package would only cost time."""
    spec = find_spec("plotly")
    path = Path(spec.origin).parent / "package_data" / "plotly.min.js" if spec and spec.origin else None
    if path is None or not path.is_file():
        raise HiptraceError("the HTML report needs plotly's JavaScript", "run `pip install plotly`")
    return path.read_text(encoding="utf-8")


def _packed(text: str) -> str:
    return b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


def _hash(code: str) -> str:
    return b64encode(hashlib.sha256(code.encode()).digest()).decode()
