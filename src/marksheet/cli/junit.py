"""Gates as JUnit XML, which CI systems show as tests."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from marksheet.client import exports
from marksheet.model.analysis import Check
from marksheet.model.errors import InvalidInput
from marksheet.model.runs import Run

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
# XML 1.0 has no way to write these.
_ILLEGAL = "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"


def check_target(path: Path) -> None:
    if path.suffix.lower() != ".xml":
        raise InvalidInput(f"--junit {path}: name a file that ends in .xml.")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InvalidInput(f"--junit {path}: name a file in a folder that exists, and that you may write in.")
    exports.check_document(path, "JUnit file")


def write(path: Path, runs: Sequence[Run], checks: Mapping[int, Sequence[Check]]) -> None:
    """A suite for each run and a test for each check. A run that did not complete is a test in error, never green."""
    from xml.etree.ElementTree import Element, SubElement, indent, tostring

    root = Element("testsuites")
    for run in runs:
        subject = run.dataset if len(runs) == 1 else f"{run.dataset}.{run.name}"
        suite = SubElement(root, "testsuite", name=f"marksheet: {subject}")
        if run.shortfall:
            case = SubElement(suite, "testcase", classname=subject, name="the run completes")
            SubElement(case, "error", message=run.shortfall)
        for check in checks.get(run.id, ()):
            case = SubElement(suite, "testcase", classname=f"{subject}.{check.evaluator}", name=check.condition)
            if not check.passed:
                SubElement(case, "failure", message=check.message, type=check.outcome).text = check.message
            elif check.outcome == "inconclusive":
                SubElement(case, "skipped", message=check.message)
            else:
                SubElement(case, "system-out").text = check.message
        for count, tag in _COUNTS.items():
            suite.set(count, str(len(list(suite.iter(tag)))))
    indent(root)
    document = re.sub(_ILLEGAL, "\ufffd", tostring(root, "unicode"))
    exports.write_document(path, "JUnit file", f'<?xml version="1.0" encoding="utf-8"?>\n{document}'.encode())
