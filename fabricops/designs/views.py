"""Designs side by side for the terminal, and their parts as a sheet that is also a price list."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from fabricops.designs.materials import KINDS, in_order
from fabricops.model.hostlist import expand
from fabricops.reports.wording import aligned, counted, printable

Figures = Mapping[str, Any]
_NONE = "-"


def _parts(designs: Sequence[Figures]) -> Iterator[tuple[Figures, list[int]]]:
    bills = [{each["part"]: each for each in design["materials"]} for design in designs]
    every = {part: each for bill in bills for part, each in bill.items()}
    for part in in_order(every):
        yield every[part], [bill[part]["count"] if part in bill else 0 for bill in bills]


def parts_sheet(designs: Sequence[Figures]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(("part", "count_a", "count_b", "price", "watts"))
    for part, counts in _parts(designs):
        # With three decimals, an amount would read as one with a mark between thousands.
        amounts = (
            "" if each is None else f"{each:.4f}".removesuffix(".0000") for each in (part["price"], part["watts"])
        )
        writer.writerow((part["part"], *counts, *amounts))
    return text.getvalue()


def comparison_text(designs: Sequence[Figures], priced: bool) -> str:
    rows = [["", *(design["name"] for design in designs)]]
    rows += [[title, *(_amount(design[title.lower()]) for design in designs)] for title in ("nodes", "GPUs")]
    for pair in _paired(*(design["fabrics"] for design in designs)):
        columns = [_fabric(each) if each else {} for each in pair]
        titles = dict.fromkeys(title for column in columns for title in column)
        ordered = sorted(titles, key=lambda title: ("losing" in title, "host" in title, "cable" in title))
        rows += [["", "", ""], *([title, *(column.get(title, _NONE) for column in columns)] for title in ordered)]
    rows += [["", "", ""], ["materials", "", ""]]
    rows += [[f"  {part['part']}", *(_amount(n) if n else _NONE for n in counts)] for part, counts in _parts(designs)]
    for title, key, unit in (("cost", "cost", ""), ("power", "watts", " W")) if priced else ():
        rows.append([title, *(_amount(design[key]["total"], unit) for design in designs)])
        rows.append(["  for each GPU", *(_amount(design[key]["per_gpu"], unit) for design in designs)])
    lines = [line.rstrip() for line in aligned(rows)]
    return "\n".join([*lines, "", *map(printable, _notes(designs, priced))])


def _paired(ours: Sequence[Figures], theirs: Sequence[Figures]) -> Iterator[tuple[Figures | None, Figures | None]]:
    """By name, and the rest by size."""
    others = {fabric["name"]: fabric for fabric in theirs}
    alone = [fabric for fabric in ours if fabric["name"] not in others]
    yield from [(fabric, others.pop(fabric["name"])) for fabric in ours if fabric["name"] in others]
    yield from zip_longest(alone, others.values())


def _amount(value: float | None, unit: str = "") -> str:
    return "unknown" if value is None else f"{value:,.2f}".removesuffix(".00") + unit


def _fabric(fabric: Figures) -> dict[str, str]:
    found, ratio = fabric["bisection"], fabric["oversubscription"]
    amounts = [f"{found['gbps']:,.10g} Gb/s"] if found["gbps"] is not None else []
    amounts += [f"{found['percent_of_full']:g}% of full"] if found["percent_of_full"] is not None else []
    return {
        "fabric": f"{fabric['name']}, {KINDS[fabric['kind']]}",
        "  shape": fabric["shape"] + (f" of {fabric['tiers']} tiers" if fabric["shape"] == "fat tree" else ""),
        "  oversubscription": f"{ratio:.3g} to 1" if ratio else _NONE,
        "  bisection": ("" if found["exact"] else "at most ") + ", ".join(amounts) if amounts else _NONE,
        **{f"  losing a {each['kind']}": _cost_of(each, found) for each in fabric["failures"]},
    }


def _cost_of(failure: Figures, before: Figures) -> str:
    said = [
        f"{verb} {counted(len(expand(failure[key])), 'node')}"
        for verb, key in (("cuts off", "nodes_cut_off"), ("degrades", "nodes_degraded"))
        if failure[key]
    ]
    if said:
        return ", ".join(said)
    after = failure["bisection"]
    if not before["percent_of_full"] or after["percent_of_full"] is None:
        return "no host port"
    key = "gbps" if before["gbps"] else "percent_of_full"
    lost = 100 * (1 - after[key] / before[key])
    return ("" if before["exact"] and after["exact"] else "about ") + f"{max(lost, 0):.3g}% of the bisection"


def _notes(designs: Sequence[Figures], priced: bool) -> Iterator[str]:
    for design in designs:
        if kinds := design["types_without_gpu_count"]:
            yield f"{design['name']}: to count its GPUs, give `gpus` to the node type {', '.join(kinds)}."
        if names := design["fabrics_without_cabling"]:
            yield f"{design['name']}: no cable is planned for {', '.join(names)}, so none is in the materials."
    if not priced:
        yield "For cost and power, fill in the sheet that --format csv writes, and give it to --prices."
    for key, what in (("cost", "price"), ("watts", "watts")) if priced else ():
        if parts := in_order({part for design in designs for part in design[key]["missing"]}):
            yield f"The price list has no {what} for: {', '.join(parts)}."
