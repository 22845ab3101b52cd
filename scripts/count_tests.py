"""Prints `N passed, N failed` for the unit tests and the pytest reports in build directories.

Each --passed or --failed counts a check that has no report.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree


def unit_outcomes(build: Path) -> Iterator[bool]:
    for result in build.rglob("*.trs"):
        log = result.with_suffix(".log").read_text(errors="replace")
        passed = len(re.findall(r"^\[ +OK \]|^ok \d", log, re.M))
        started = len(re.findall(r"^\[ RUN +\]|^(?:not )?ok \d", log, re.M))
        program_passed = ":global-test-result: PASS" in result.read_text()
        yield from [True] * passed + [False] * (started - passed)
        # A program may have no cases of its own, or fail after its last, as on a leak.
        if started == passed and not (started and program_passed):
            yield program_passed


def pytest_outcomes(report: Path) -> Iterator[bool]:
    """A skipped test counts as failed: nothing here may skip to green."""
    if not report.exists():
        yield False
        return
    for case in ElementTree.parse(report).iter("testcase"):
        yield not any(child.tag in ("failure", "error", "skipped") for child in case)


def outcomes_of(argument: str) -> list[bool]:
    if argument in ("--passed", "--failed"):
        return [argument == "--passed"]
    build = Path(argument)
    reports = [build / "pytest.xml", *build.glob("pytest-*.xml")]
    return [*unit_outcomes(build),
            *(outcome for report in reports for outcome in pytest_outcomes(report))]


def main(arguments: list[str]) -> int:
    outcomes = [outcome for argument in arguments for outcome in outcomes_of(argument)]
    print(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
