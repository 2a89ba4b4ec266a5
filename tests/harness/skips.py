"""A pytest plug-in that fails a run for any skip whose reason is not expected."""

import re
from pathlib import Path

import pytest


class SkipCheck:
    def __init__(self, expected: Path) -> None:
        """Each line of the file, but for comments, is a regular expression for a whole reason."""
        lines = expected.read_text().splitlines()
        self._path = expected
        self._expected = [re.compile(line) for line in lines if line and not line.startswith("#")]
        self._unexpected: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if report.skipped and isinstance(report.longrepr, tuple):
            reason = report.longrepr[2].removeprefix("Skipped: ")
            if not any(pattern.fullmatch(reason) for pattern in self._expected):
                self._unexpected.append(f"{report.nodeid}: {reason}")

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._unexpected and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._unexpected:
            terminalreporter.section(f"FAILED: skips that are not in {self._path}", red=True)
            terminalreporter.line("\n".join(self._unexpected))
