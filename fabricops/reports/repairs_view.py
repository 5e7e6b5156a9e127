"""The technician's list as text, as CSV, and as a page to print."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape
from typing import Any

from fabricops.reports.page.cable_jobs import csv_line
from fabricops.reports.wording import counted, printable, when

Document = Mapping[str, Any]
_OF_AN_END = ("port", "faceplate", "rack", "card", "cable")
_STYLE = (
    "body{font:11pt sans-serif;margin:2em}section{break-inside:avoid;border-top:1px solid #888}"
    "h2{font-size:13pt}h2:before{content:'\\2610\\a0'}th{text-align:left;vertical-align:top;padding-right:1em}"
)


def _title(document: Document) -> str:
    as_of = f", as of {when(document['time'])}" if document["time"] else ""
    return f"{counted(len(document['repairs']), 'repair')}{as_of}"


def _heading(number: int, repair: Document) -> str:
    nodes = f", {counted(repair['nodes'], 'node')}" if repair["nodes"] else ""
    return f"{number}. {repair['subject']} ({repair['status']}{nodes})"


def _rows(repair: Document) -> list[tuple[str, str]]:
    ends = (
        ", ".join([end["port"], *(f"{key} {end[key]}" for key in _OF_AN_END[1:] if end[key])]) for end in repair["ends"]
    )
    rows = [*zip(("at", "to"), ends, strict=False), ("job", repair["job"])]
    rows += [("out of service", repair["out_of_service"])] if repair["out_of_service"] else []
    return [*rows, *((key, line) for key in ("evidence", "tried") for line in repair[key])]


def text(document: Document) -> str:
    blocks = [
        "\n".join([_heading(number, repair), *(f"   {label}: {value}" for label, value in _rows(repair))])
        for number, repair in enumerate(document["repairs"], 1)
    ]
    return printable("\n\n".join([_title(document), *blocks])) + "\n"


def csv(document: Document) -> str:
    sides = [f"{side}_{key}" for side in "ab" for key in _OF_AN_END]
    lines = [csv_line(["status", "nodes", *sides, "job", "out_of_service", "evidence", "tried"])]
    for each in document["repairs"]:
        ends = [end[key] or "" for end in each["ends"] for key in _OF_AN_END]
        ends += [""] * (len(sides) - len(ends))
        rest = [each["job"], each["out_of_service"] or "", "; ".join(each["evidence"]), "; ".join(each["tried"])]
        lines.append(csv_line([each["status"], str(each["nodes"]), *ends, *rest]))
    return "".join(lines)


def html(document: Document) -> str:
    parts = [f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Repairs</title><style>{_STYLE}</style>']
    parts.append(f"<h1>{_title(document)}</h1>")
    for number, repair in enumerate(document["repairs"], 1):
        rows = "".join(f"<tr><th>{label}<td>{escape(value)}" for label, value in _rows(repair))
        parts.append(f"<section><h2>{escape(_heading(number, repair))}</h2><table>{rows}</table></section>")
    return printable("\n".join(parts)) + "\n"


def done(document: Document) -> str:
    released = ", ".join(document["released"])
    lines = [
        f"{document['done']} is noted as mended."
        + (f" Its past no longer counts against {released}." if released else "")
    ]
    lines += [
        f"The checker at {link} was not told, and may still hold it: {why}" for link, why in document["untold"].items()
    ]
    return printable("\n".join([*lines, *(["Run this again once the node answers."] if document["untold"] else [])]))
