"""A diff as JUnit XML, for CI: a failure for the verdict and each further origin, or an error."""

from pathlib import Path
from xml.etree import ElementTree

from hiptrace.compare.results import DiffResult, Verdict
from hiptrace.report.files import replacing
from hiptrace.report.text.origin import origin_rows
from hiptrace.report.text.verdict import verdict_lines
from hiptrace.report.wording.differences import brief
from hiptrace.report.wording.layout import labelled
from hiptrace.report.wording.printable import printable


def write_junit(path: Path, result: DiffResult) -> None:
    with replacing(path) as partial:
        partial.write_bytes(_document(result))


def _document(result: DiffResult) -> bytes:
    """All text passes through `printable`, which also escapes the control codes that XML cannot hold."""
    name = printable(f"{result.run_a} against {result.run_b}")
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=f"hiptrace diff: {name}")

    def case(title: str, problem: str, kind: str, lines: list[str]) -> None:
        element = ElementTree.SubElement(suite, "testcase", classname="hiptrace.diff", name=title)
        attributes = {"message": lines[0], "type": kind} if problem else {}
        ElementTree.SubElement(element, problem or "system-out", attributes).text = "\n".join(lines)

    problem = {Verdict.SAME: "", Verdict.DIVERGED: "failure", Verdict.INCONCLUSIVE: "error"}[result.verdict]
    case(name, problem, result.verdict.value, verdict_lines(result))
    for origin in result.origins[1:]:
        title = printable(brief(origin, result.processes))
        case(
            title, "failure", origin.cause.value, [f"another origin: {title}", *labelled(origin_rows(origin))]
        )
    for element in (root, suite):
        counts = {"tests": "testcase", "failures": "failure", "errors": "error"}
        element.attrib |= {key: str(len(suite.findall(f".//{tag}"))) for key, tag in counts.items()}
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"
