"""The checker's modes. `prolog` and `health` call no Slurm command: they leave their verdict for `report`."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import signal
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fabricops.engine.catalogue import checks_in
from fabricops.engine.judge import judge
from fabricops.history.on_node import Kept, kept_after, kept_in, past_of
from fabricops.model.errors import InputError
from fabricops.model.facts import Facts
from fabricops.model.finding import Finding, Report, Status
from fabricops.model.hostnames import HostNames
from fabricops.model.scope import PREFLIGHT, Scope
from fabricops.model.snapshot import Snapshot
from fabricops.node_check.own_node import NAME_FILE, expectations_of, is_site_wide, own_name
from fabricops.node_check.state import EPISODES, EXCUSED, FLAGGED, REFUSED, STATE_DIR, UNREPORTED, State
from fabricops.node_check.values import VERSION, site_of
from fabricops.probe.main import probe

_USAGE = (
    "usage: fabricops-check [nagios|prolog|health|report|drains|mended [--nic NAME]]"
    " [--node NAME] [--state-dir DIR] [--root DIR] [--tools DIR]"
)
_MODES = ("nagios", "prolog", "health", "report", "drains", "mended", "pod")
_OPTIONS = ("--nic", "--node", "--state-dir", "--root", "--tools")
_NAGIOS = {Status.PASS: "OK", Status.WARN: "WARNING", Status.FAIL: "CRITICAL", Status.UNKNOWN: "UNKNOWN"}
_NAGIOS_UNKNOWN = 3
# Of the deadline, the probe gets this share, and judging the rest.
_PROBE_SHARE = 0.7
# These would need root or the host's programs, or would judge the pod's own limits and network in place of the host's.
_NOT_IN_PODS = ("host.acs", "host.memlock", "driver.limits", "roce.arp", "roce.qos")


def main(arguments: Sequence[str], header: bytes) -> int:
    mode, *rest = arguments if arguments and arguments[0] in _MODES else ("nagios", *arguments)
    options = dict(zip(rest[::2], rest[1::2]))
    if len(rest) % 2 or not set(options) <= set(_OPTIONS):
        print(_USAGE)
        return 0 if rest == ["--help"] else _NAGIOS_UNKNOWN
    if "--root" in options and not os.path.isdir(options["--root"]):
        raise InputError(f"--root {_plain(options['--root'])} is not a folder")
    expected = _own_expectations(header, options)
    state = State(options.get("--state-dir", STATE_DIR))
    if mode in ("report", "drains"):
        from fabricops.node_check.drains import speak_to_slurm

        return speak_to_slurm(mode, expected, state)
    if mode == "mended":
        state.write(EPISODES, {nic: each for nic, each in _kept(state).items() if options.get("--nic", nic) != nic})
        return 0
    if "node" not in expected:
        print("UNKNOWN: this host has only the controller's timer")
        return _NAGIOS_UNKNOWN if mode == "nagios" else 0
    _give_up_after(expected["deadline_s"], _NAGIOS_UNKNOWN if mode == "nagios" else 0)
    state.refuse_newer()
    report = _judged(expected, options, state, in_pod=mode == "pod")
    faults = [finding for finding in report.findings if finding.blocks is Status.FAIL]
    status = Status.FAIL if faults else Status.WARN if report.status is Status.FAIL else report.status
    first = (faults or [finding for finding in report.findings if finding.status is status])[:1]
    said = _summary(first[0]) if first else f"{report.counts[Status.PASS]} checks passed"
    details = "".join(f"{_line(finding)}\n" for finding in report.findings)
    if mode == "pod":
        verdict = {"failing": _checks_of(faults), "unread": _unread(report), "passed": report.counts[Status.PASS]}
        print(json.dumps({"said": _in_brief(faults) if faults else said, "details": details, **verdict}))
        return 0
    print(f"{_NAGIOS[status]}: {said}\n{details}", end="")
    if mode == "nagios":
        return list(_NAGIOS).index(status)
    return int(_leave_verdict(report, faults, mode == "prolog", state))


def _own_expectations(header: bytes, options: Mapping[str, str]) -> dict[str, Any]:
    expected: dict[str, Any] = json.loads(header)
    if expected["version"] > VERSION:
        raise InputError(f"its expectations have version {expected['version']}, which needs a later program")
    name = options.get("--node")
    if not is_site_wide(expected):
        if name and "node" in expected and not HostNames([expected["node"]]).pair([name]):
            raise InputError(f"it was made for {expected['node']} alone, and not for {_plain(name)}")
        return expected
    name = name or own_name(options.get("--root", ""))
    if (own := expectations_of(name, expected)) is None:
        fix = f"render it again if the node is new, or give the node's name in {NAME_FILE} or with --node"
        raise InputError(f"'{_plain(name)}' does not name one of the nodes that it knows; {fix}")
    return own


def _give_up_after(seconds: float, status: int) -> None:
    def give_up(*_: object) -> None:
        with contextlib.suppress(OSError):
            os.write(1, f"UNKNOWN: no verdict within {seconds:g} s\n".encode())
        os._exit(status)

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)


def _judged(expected: Mapping[str, Any], options: Mapping[str, str], state: State, in_pod: bool) -> Report:
    name, site = expected["node"], site_of(expected)
    scope = Scope((name,), (), tuple(site.fabrics), PREFLIGHT, whole=False, local=True)
    modules = {module: importlib.import_module(module) for module in expected["reads"]}
    requests = {module: loaded.requests(site, scope) for module, loaded in modules.items()}
    readings = [(module, by_host[name]) for module, by_host in requests.items() if name in by_host]
    where = {"root": options.get("--root"), "tools": options.get("--tools")}
    record = probe({"name": name, "timeout_s": expected["deadline_s"] * _PROBE_SHARE, "readings": readings, **where})
    if in_pod:  # its root has all that the kernel shows, so a device that is not there is missing
        record.pop("rooted", None)
    before = state.baseline(record)
    baseline = Snapshot(before["time"], {name: before}) if before else None
    checks = checks_in(map(importlib.import_module, expected["checks"]))
    checks = [check for check in checks if not (in_pod and check.id in _NOT_IN_PODS)]
    kept = _kept(state)
    facts = Facts(site, scope, Snapshot(record["time"], {name: record}), baseline, past_of(name, kept))
    report = judge(facts, checks=checks)
    if (after := kept_after(kept, facts, report)) != kept:
        state.write(EPISODES, after)
    return report


def _kept(state: State) -> dict[str, Kept]:
    try:
        return kept_in(state.read(EPISODES) or {})
    except (ValueError, TypeError, AttributeError, OverflowError):
        return {}


def _leave_verdict(report: Report, faults: Sequence[Finding], in_prolog: bool, state: State) -> bool:
    """Whether a job must not start. A fault that can no longer be read is neither there nor mended."""
    if faults:
        failing = _checks_of(faults)
        refuse = in_prolog and state.read(EXCUSED) != failing
        fault = _in_brief(faults)
        state.write(FLAGGED, failing)
        if refuse:
            state.write(REFUSED, fault)
        state.write(UNREPORTED, {"fault": fault, "checks": failing})
        return refuse
    flagged = state.read(FLAGGED)
    unread = set(_unread(report))
    in_doubt = unread if flagged is None else unread.intersection([*flagged, "nic.present"])
    if flagged != [] and report.counts[Status.PASS] and not in_doubt:
        state.write(UNREPORTED, {"fault": None})
    return False


def _checks_of(findings: Iterable[Finding]) -> list[str]:
    return sorted({finding.check for finding in findings})


def _unread(report: Report) -> list[str]:
    return _checks_of(finding for finding in report.findings if finding.status is Status.UNKNOWN)


def _in_brief(faults: Sequence[Finding]) -> str:
    return _summary(faults[0]) + (f" and {len(faults) - 1} more" if len(faults) > 1 else "")


def _plain(text: str) -> str:
    """A device's text reaches a terminal, Slurm and Nagios, to which `|` starts performance data."""
    return "".join(letter if " " <= letter <= "~" and letter not in '|"[]' else "?" for letter in text)


def _summary(finding: Finding) -> str:
    """`sinfo -R` shows 20 characters, so the port and what was seen come first."""
    seen = (finding.observed or finding.evidence or "")[:60]
    words = (finding.subject.port, finding.item, seen, f"({finding.check})")
    return _plain(" ".join(filter(None, words)))


def _line(finding: Finding) -> str:
    values = f"expected {finding.expected}, observed {finding.observed}" if finding.expected else None
    parts = filter(None, (values, finding.evidence, finding.fix and f"next: {finding.fix}"))
    return _plain(f"{finding.status} {finding.check} {finding.subject}: {'; '.join(parts)}")
