"""Plans and runs for the terminal, and runs as JSON."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from fabricops.deploy.area import all_areas
from fabricops.deploy.journal import Run
from fabricops.deploy.plan_file import change_json
from fabricops.deploy.selection import disrupted
from fabricops.model.change import Change, Impact, Plan, Withheld
from fabricops.model.hostlist import compress
from fabricops.reports.text import finding_lines
from fabricops.reports.wording import counted, printable, when

_COLOURS = {Impact.NONE: 32, Impact.BRIEF: 33, Impact.DISRUPTIVE: 31}
_INDENT = " " * 15
_LONGEST_VALUE = 160
_LATEST_RUNS = 20


def _value(text: str | None) -> str:
    if text is None:
        return "(absent)"
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."


def change_lines(entries: Iterable[tuple[Change, str | None]], colour: bool = False) -> Iterator[str]:
    """Changes by area, each perhaps with a reason. Those that differ only in device and port are shown once."""
    alike: dict[tuple[Change, str | None], list[Change]] = {}
    for change, reason in entries:
        subject = change.subject._replace(device=change.subject.device and "*", port=change.subject.port and "*")
        alike.setdefault((change._replace(subject=subject, affects=()), reason), []).append(change)
    order = {name: index for index, name in enumerate(all_areas())}
    area = None
    for (change, reason), group in sorted(alike.items(), key=lambda item: order.get(item[0][0].area, len(order))):
        if change.area != area:
            yield (area := change.area)
        impact = change.impact.value.ljust(10)
        impact = f"\x1b[{_COLOURS[change.impact]}m{impact}\x1b[0m" if colour else impact
        before = _value(change.before) + (" after reboot" if change.persist_only else "")
        yield f"  {impact} " + printable(f"{_subjects(group)}  {change.setting}: {before} -> {_value(change.after)}")
        affects = set().union(*{each.affects for each in group})
        others = change.impact is not Impact.NONE and affects and affects != {each.subject.device for each in group}
        details = (change.detail, others and f"affects {compress(affects)}", reason and f"withheld: {reason}")
        yield from (_INDENT + line for text in details if text for line in printable(str(text)).split("\n"))


def _subjects(group: Sequence[Change]) -> str:
    if group[0].subject.device is None:
        return str(group[0].subject)
    ports: dict[str, set[str]] = {}
    for change in group:
        ports.setdefault(str(change.subject.device), set()).update(filter(None, [change.subject.port]))
    devices: dict[str, list[str]] = {}
    for device, names in ports.items():
        devices.setdefault(compress(names), []).append(device)
    return ", ".join(compress(names) + (f":{port}" if port else "") for port, names in devices.items())


def withheld_lines(withheld: Sequence[Withheld], colour: bool) -> list[str]:
    return ["Withheld:", *change_lines(withheld, colour), ""] if withheld else []


def plan_text(
    plan: Plan,
    colour: bool = False,
    *,
    with_advice: bool = True,
    unscheduled: Collection[str] = (),
    by_hand: Sequence[Change] = (),
) -> str:
    """`unscheduled` are the nodes that no scheduler drains, and `by_hand` the differences that are not managed."""
    lines = [*change_lines(((change, None) for change in plan.changes), colour), ""]
    lines += withheld_lines(plan.withheld, colour)
    if by_hand:
        lines += ["Not managed, so to be done by hand:", *change_lines(((each, None) for each in by_hand), colour), ""]
    if plan.unknown:
        lines += ["Could not be compared:", *finding_lines(plan.unknown, colour), ""]
    impacts = Counter(change.impact for change in plan.changes)
    risky = [impact for impact in (Impact.DISRUPTIVE, Impact.BRIEF) if impacts[impact]]
    summary = counted(len(plan.changes), "change") if plan.changes else "no changes"
    summary += f" ({', '.join(f'{impacts[impact]:,} {impact}' for impact in risky)})" if risky else ""
    summary += f", {len(plan.withheld):,} withheld" if plan.withheld else ""
    summary += f", {len(plan.unknown):,} unknown" if plan.unknown else ""
    summary += f", {len(by_hand):,} to be done by hand" if by_hand else ""
    idle = " --assume-idle" * any(node in unscheduled for node in disrupted(plan.changes)) if unscheduled else ""
    which = "those that are not withheld" if plan.withheld else "them all"
    advice = f" To make {which}, give `apply` --allow {risky[0]}{idle}." if risky and with_advice else ""
    return "\n".join([*lines, f"Plan: {summary}.{advice}"]).lstrip("\n")


def commands_text(commands: Mapping[str, Sequence[str]]) -> str:
    """Switches that get the same lines are shown once."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for name, lines in commands.items():
        alike.setdefault(tuple(lines), []).append(name)
    blocks = (
        [f"Commands for {compress(names)}:", *(f"  {printable(line)}" for line in lines)]
        for lines, names in alike.items()
    )
    return "".join("\n".join(block) + "\n\n" for block in blocks)


def resume_advice(run: Run) -> str:
    """A command that asks for no more than the run did."""
    proposal, scope = run.proposal, run.proposal.scope
    values = {
        "--local": scope.local,
        "--nodes": not scope.whole and compress(scope.nodes),
        "--switches": not scope.whole and not scope.nodes and compress(scope.switches),
        "--only": ",".join(proposal.only),
        "--prune": proposal.prune,
    }
    values = {"--rollback": True} if run.undoes else values
    values |= {"--allow": run.allow is not Impact.NONE and run.allow.value, "--assume-idle": run.assume_idle}
    flags = [flag if value is True else f"{flag} {shlex.quote(value)}" for flag, value in values.items() if value]
    return f"`{' '.join(['fabricops apply', *flags])}` resumes it"


def effected(run: Run) -> list[Change]:
    """What a run has done to devices. A rollback's batches hold the changes that it undoes."""
    return [all_areas()[change.area].reverse(change) for change in run.made] if run.undoes else run.made


def run_json(run: Run) -> dict[str, Any]:
    return {
        "id": run.id,
        "state": run.state,
        "user": run.user,
        "started": run.started,
        "updated": run.updated,
        "undoes": run.undoes,
        "step": run.open_batch.step if run.open_batch else None,
        "waiting": compress(run.waiting),
        "drained": compress(run.drained),
        "error": run.error,
        "planned": len({*effected(run), *run.proposal.plan.changes}) if run.ended != "done" else len(run.made),
        "changes": [change_json(change) for change in effected(run)],
    }


def history_text(runs: Sequence[Run]) -> str:
    """The latest runs and any that need attention; the last one with its changes."""
    if not runs:
        return "Nothing has been applied yet."
    lines = []
    for run in (run for run in runs if run in runs[-_LATEST_RUNS:] or run.drained or not run.ended):
        areas = ", ".join(dict.fromkeys(change.area for change in (*run.made, *run.proposal.plan.changes)))
        made = f"{counted(len(run.made), 'change')} made" + (f" ({areas})" if areas else "")
        lines.append(f"{run.id}  {when(run.started)}  {run.user}  {run.state}  {made}")
        batch = run.open_batch
        details = (
            run.undoes and f"rolls back {run.undoes}",
            batch and f"at the step '{batch.step or 'start'}' on {compress(batch.devices)}",
            run.waiting and f"waiting for the jobs on {compress(run.waiting)}",
            run.drained and f"holds {compress(run.drained)} drained",
            run.error,
            run.state == "interrupted" and resume_advice(run),
        )
        lines += [f"    {line}" for text in details if text for line in str(text).split("\n")]
    if runs[-1].made:
        lines += ["", f"Made by {runs[-1].id}:", *change_lines((change, None) for change in effected(runs[-1]))]
    return printable("\n".join(lines))
