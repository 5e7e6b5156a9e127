"""A report as a textfile for Prometheus' node exporter."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from fabricops.model.finding import Report
from fabricops.model.hostlist import expand
from fabricops.reports.wording import printable

_Sample = tuple[Mapping[str, str], float]


def render(report: Report, command: str) -> str:
    def gauge(name: str, meaning: str, samples: Iterable[_Sample]) -> Iterator[str]:
        yield f"# HELP fabricops_{name} {meaning}\n# TYPE fabricops_{name} gauge\n"
        for labels, value in samples:
            pairs = ",".join(f'{key}="{_escaped(text)}"' for key, text in {"command": command, **labels}.items())
            yield f"fabricops_{name}{{{pairs}}} {value}\n"

    findings = [
        ({"check": each.check, "subject": str(each.subject), "item": each.item or "", "status": each.status.value}, 1)
        for each in report.findings
    ]
    counts = [({"status": status.value}, count) for status, count in report.counts.items()]
    lines = [
        *gauge("exit_status", "The run's exit status: 0 good, 1 failed, 3 unknown.", [({}, int(report.exit_status))]),
        *gauge("run_timestamp_seconds", "When the devices were read.", [({}, int(report.time))]),
        *gauge("checks", "How many checks gave each verdict.", counts),
        *gauge("finding", "One series for each listed finding.", findings),
    ]
    if "fit" in report.extra:
        nodes = [({"state": key}, len(expand(report.extra[key]))) for key in ("fit", "unfit", "unknown")]
        lines += gauge("nodes", "How many nodes are fit for a job, unfit and unknown.", nodes)
    if "degraded" in report.extra:
        degraded: list[_Sample] = [({}, len(expand(report.extra["degraded"])))]
        lines += gauge("degraded_nodes", "How many of the fit nodes have lost bandwidth or redundancy.", degraded)
    return "".join(lines)


def _escaped(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
