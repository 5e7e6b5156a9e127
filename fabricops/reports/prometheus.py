"""A report as a textfile for Prometheus' node exporter."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fabricops.model.finding import Report
from fabricops.model.hostlist import expand
from fabricops.reports.wording import printable

_Sample = tuple[Mapping[str, str], float]


def render(report: Report, command: str) -> str:
    def gauge(name: str, meaning: str, samples: Iterable[_Sample], kind: str = "gauge") -> Iterator[str]:
        yield f"# HELP fabricops_{name} {meaning}\n# TYPE fabricops_{name} {kind}\n"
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
    if command == "drift" and "links" in report.on_demand:
        for name, (meaning, samples) in _of_links(report.on_demand["links"]()).items():
            lines += gauge(name, meaning, samples, "counter" if name.endswith("_total") else "gauge")
    return "".join(lines)


def _of_links(links: Iterable[Any]) -> dict[str, tuple[str, list[_Sample]]]:
    """The labels are names from intent alone, so there are never more series than its cables give."""
    left, planned, out, errors, drops = (list[_Sample]() for _ in range(5))
    for link in links:
        labels = {"fabric": link.fabric, "link": str(link.cable.a), "peer": str(link.cable.b)}
        left += [] if link.left is None else [(labels, link.left)]
        planned += [(labels, link.cable.rate_gbps * 1e9 / 8)] if link.cable.rate_gbps else []
        out += [(labels, 1)] * link.out_of_service
        for end, counts in link.counts.items():
            errors.append((labels | {"end": end}, counts[0]))
            drops.append((labels | {"end": end}, counts[1]))
    return {
        "link_capacity_ratio": ("The share of its planned rate that a link carries.", left),
        "link_planned_bytes_per_second": ("A link's planned rate.", planned),
        "link_out_of_service": ("One series for each link that intent lists as out of service.", out),
        "link_errors_total": ("The errors that one end of a link has received.", errors),
        "link_drops_total": ("How often one end of a link has lost it.", drops),
    }


def _escaped(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
