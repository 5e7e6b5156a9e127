"""Turning pytest's outcomes into findings."""

from __future__ import annotations

import pickle
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from fabricops.model.evidence import Unreadable
from fabricops.model.finding import Finding, Status, Subject
from fabricops.verify.ids import id_of
from fabricops.verify.request import Request
from fabricops.verify.verdicts import Mismatch


class Results:
    """A pytest plugin that keeps one finding for each test, and leaves them in a file."""

    def __init__(self, request: Request, file: Path) -> None:
        self._request = request
        self._file = file
        self._findings: dict[str, Finding] = {}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        earlier = self._findings.get(item.nodeid)
        if (call.when == "call" or not report.passed) and (earlier is None or earlier.status is Status.PASS):
            self._findings[item.nodeid] = _judged(self._passed(item), report, call.excinfo and call.excinfo.value)
        return report

    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector, report: Any) -> None:
        if isinstance(node, pytest.Collector) and self._request.first:
            said = str(report.longrepr).strip().rpartition("\n")[2].removeprefix("E").strip()
            evidence = f"{node.path.name} could not be loaded: {said}"
            self._findings[node.nodeid] = Finding(id_of(node.path), Status.UNKNOWN, Subject(), evidence=evidence)

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
            self._file.write_bytes(pickle.dumps(list(self._findings.values())))

    def _passed(self, item: Any) -> Finding:
        site = self._request.site
        parameters = dict(item.callspec.params) if hasattr(item, "callspec") else {}
        node, nic, switch = (parameters.pop(name, None) for name in ("node", "nic", "switch"))
        if switch:
            subject = Subject(site.switches[switch].fabric, switch)
        else:
            subject = Subject(site.nodes[node].type.nics[nic].fabric if nic else None, node, nic)
        named = item.get_closest_marker("check")
        names = filter(None, [item.cls and item.cls.__name__, item.originalname])
        check = named.args[0] if named else id_of(item.path, *names)
        label = ", ".join(map(str, parameters.values())) or None
        return Finding(check, Status.PASS, subject, label, affects=(node,) if node else ())


def _judged(finding: Finding, report: pytest.TestReport, error: object) -> Finding:
    if report.passed:
        return finding
    if report.skipped:
        return finding._replace(status=Status.SKIPPED, evidence=getattr(report, "wasxfail", None) or str(error))
    if isinstance(error, Mismatch):
        return finding._replace(status=Status.FAIL, expected=error.expected, observed=error.observed, fix=error.fix)
    said = " ".join(str(error or report.longrepr).split())[:500]
    if error is None or isinstance(error, AssertionError | pytest.fail.Exception):
        fix = f"see {report.location[2].partition('[')[0]} in {Path(report.location[0]).name}"
        return finding._replace(status=Status.FAIL, expected="the test passes", observed=said, fix=fix)
    evidence = said if isinstance(error, Unreadable) else f"the test raised {type(error).__name__}: {said}"
    return finding._replace(status=Status.UNKNOWN, evidence=evidence)
