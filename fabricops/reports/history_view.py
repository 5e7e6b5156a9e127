"""The history as text, with plots one line high."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from fabricops.reports.wording import aligned, counted, printable, when

_BARS, _NOTHING, _WIDTH = "▁▂▃▄▅▆▇█", "·", 30


def plot(samples: Iterable[Mapping[str, Any]], since: float, until: float) -> str:
    """Growth is summed in each slice of time, and scaled from zero. A level is shown as it was, over its own range."""
    slices: dict[int, list[float]] = defaultdict(list)
    is_level = False
    for each in samples:
        is_level = each["name"] == "light"
        slices[min(int((each["time"] - since) / max(until - since, 1) * _WIDTH), _WIDTH - 1)].append(each["value"])
    heights = {at: min(values) if is_level else sum(values) for at, values in slices.items()}
    low, high = min(heights.values()) if is_level else 0, max(heights.values(), default=0)
    bars = {at: _BARS[round((height - low) / (high - low or 1) * (len(_BARS) - 1))] for at, height in heights.items()}
    return "".join(bars.get(at, _NOTHING) for at in range(_WIDTH))


def _span(document: Mapping[str, Any]) -> str:
    return f"from {when(document['since'])} to {when(document['until'])}"


def plot_rows(document: Mapping[str, Any]) -> list[tuple[str, str, str, str]]:
    series = defaultdict(list)
    for each in document["samples"]:
        series[each["subject"], each["name"]].append(each)
    plots = []
    for (subject, name), samples in sorted(series.items()):
        values = [each["value"] for each in samples]
        figure = f"{values[-1]:g} dBm, at least {min(values):g}" if name == "light" else f"+{sum(values):,.0f}"
        plots.append((subject, name, plot(samples, document["since"], document["until"]), figure))
    return plots


def event_rows(document: Mapping[str, Any]) -> list[tuple[str, str, str, str]]:
    return [
        (
            when(each["time"]),
            each["subject"],
            " ".join(filter(None, (each["status"] and each["status"].upper(), each["name"], each["item"]))),
            each["text"],
        )
        for each in document["events"]
    ]


def timeline(document: Mapping[str, Any]) -> str:
    plots, events = plot_rows(document), event_rows(document)
    tables = ["\n".join(line.rstrip() for line in aligned(rows)) for rows in (plots, events) if rows]
    return "\n\n".join(
        [printable(f"{document['subject']}, {_span(document)}"), *(tables or ["Nothing changed, and nothing grew."])]
    )


def worst(document: Mapping[str, Any]) -> str:
    if not document["worst"]:
        return f"No link has failed or counted an error {_span(document)}."
    rows: list[tuple[str, ...]] = [("LINK", "PEER", "EPISODES", "DROPS", "ERRORS", "WHEN")]
    for each in document["worst"]:
        grown = [one for one in each["samples"] if one["name"] == ("drops" if each["drops"] else "errors")]
        figures = (f"{each[name]:,}" for name in ("episodes", "drops", "errors"))
        drawn = plot(grown, document["since"], document["until"])
        rows.append((each["link"], each["peer"] or "", *figures, drawn))
    return "\n".join([f"The worst links {_span(document)}", "", *(line.rstrip() for line in aligned(rows))])


def added(document: Mapping[str, Any]) -> str:
    known = f"; {len(document['known'])} had been recorded before" if document["known"] else ""
    return f"Recorded {counted(len(document['added']), 'snapshot')}{known}."
