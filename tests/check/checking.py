"""Checks synthetic runs in this process."""

import contextlib

from synthetic import SyntheticRun

from hiptrace.compare.check.checker import check_run
from hiptrace.compare.check.references import load_references
from hiptrace.compare.config import load_rules
from hiptrace.report.json.check import check_document
from hiptrace.report.text.check import check_lines
from hiptrace.store.reader import Run


class Checker:
    def __init__(self, folder):
        self.folder, self.path = folder, folder / "run.hiptrace"

    @contextlib.contextmanager
    def recording(self, **options):
        self.path.unlink(missing_ok=True)
        with SyntheticRun(self.path, **options) as run:
            yield run

    def __call__(self, *references, code=None, **options):
        """The JSON of `hiptrace check`, with its exit code and text. `code` is the body of a refs.py."""
        if code:
            (self.folder / "refs.py").write_text(f"import hiptrace, numpy as np\n{code}")
            references = [self.folder / "refs.py"]
        with Run(self.path) as run:
            loaded = [each for text in references for each in load_references(str(text))]
            result = check_run(run, load_rules(**options), loaded)
        return check_document(result) | {"exit": result.exit_code, "text": "\n".join(check_lines(result))}


def summary(document):
    """Each finding as (severity, check, launch)."""
    lists = ("failures", "errors", "warnings")
    return [(name[:-1], found["check"], found["launch_a"]) for name in lists for found in document[name]]


def pick(finding, keys):
    return tuple(finding[key] for key in keys.split())
