"""A job's nodes, times and log files, from Slurm's controller or, once that has forgotten it, from its accounting."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from fabricops.diagnose.log import Event
from fabricops.diagnose.scanning import NEEDLES
from fabricops.model.errors import InputError
from fabricops.model.inventory import Connection
from fabricops.schedulers.slurm import Slurm, SlurmError, require_job_id
from fabricops.system.process import ProcessError
from fabricops.system.remote import shell_on

_WORD = re.compile(r"(?:^|\s)(JobId|JobState|StartTime|EndTime|NodeList|BatchHost|ArrayJobId|ArrayTaskId)=(\S+)")
_LINE = re.compile(r"^ +(StdOut|StdErr|WorkDir)=(.*)$", re.MULTILINE)
_ACCOUNTED = ("JobID", "JobIDRaw", "State", "Start", "End", "NodeList", "User", "JobName", "WorkDir", "SubmitLine")
_SINCE_24_05 = ("StdOut", "StdErr")
_SEPARATOR = "\x1f"
_PATTERN = re.compile(r"%([0-9]{0,2})(.)")
_GIVEN_FILE = re.compile(r" (?:-[oe] ?|--(?:output|error)[= ])(\S+)")
_ENDED_WELL = ("COMPLETED", "RUNNING", "COMPLETING", "SUSPENDED")
_MOST_REMOTE_BYTES = 32 * 1024 * 1024


class Job(NamedTuple):
    id: str
    state: str
    nodes: Sequence[str]
    start: float | None
    end: float | None
    logs: Sequence[str]

    def events(self) -> Iterator[Event]:
        """What its state says, as if it were a line of its log."""
        if self.state not in _ENDED_WELL:
            cause = "out-of-memory" if self.state == "OUT_OF_MEMORY" else "aborted"
            yield Event(cause, "Slurm", f"Slurm: job {self.id} ended as {self.state}")


def find_job(slurm: Slurm, job: str) -> Job:
    require_job_id(job)
    try:
        shown = slurm.run(["scontrol", "show", "job", job], epoch_times=True)
    except SlurmError as error:
        if "Invalid job id" not in str(error):
            raise
        fields = _accounted(slurm, job)
    else:
        fields = _shown(shown, job)
    if fields.get("NodeList", "(null)") in ("", "(null)", "None assigned"):
        raise InputError(f"job {job} has not run: it is {fields['State']}")
    nodes = slurm.expand([fields["NodeList"]])
    files = (_expanded(fields[key], fields, nodes[0]) for key in _SINCE_24_05 if fields.get(key))
    logs = [str(PurePosixPath(fields.get("WorkDir", "/"), name)) for name in files if name != "/dev/null"]
    start, end = (float(fields[key]) if fields.get(key, "").isdecimal() else None for key in ("Start", "End"))
    return Job(
        job, fields["State"], nodes, start, None if fields["State"] == "RUNNING" else end, list(dict.fromkeys(logs))
    )


def _shown(text: str, job: str) -> dict[str, str]:
    records = [each for each in re.split(r"^(?=JobId=)", text, flags=re.MULTILINE) if each.strip()]
    if len(records) != 1:
        raise InputError(f"job {job} has {len(records)} parts: name one, such as {job}_0 or {job}+0")
    fields = dict(reversed(_WORD.findall(records[0]))) | dict(_LINE.findall(records[0]))
    if "JobState" not in fields:
        raise SlurmError(f"`scontrol show job {job}` gives no state: {text[:80]!r}")
    renamed = {"JobIDRaw": "JobId", "State": "JobState", "Start": "StartTime", "End": "EndTime"}
    return fields | {ours: fields[theirs] for ours, theirs in renamed.items() if theirs in fields}


def _accounted(slurm: Slurm, job: str) -> dict[str, str]:
    """Before 24.05 the accounting keeps no file's name, so the command line's or sbatch's default is taken."""
    try:
        known = slurm.run(["sacct", "--helpformat"]).split()
        columns = [name for name in (*_ACCOUNTED, *_SINCE_24_05) if name in known]
        flags = ["--allocations", "--noheader", "--parsable2", f"--delimiter={_SEPARATOR}"]
        text = slurm.run(["sacct", f"--jobs={job}", *flags, f"--format={','.join(columns)}"], epoch_times=True)
    except SlurmError as error:
        raise InputError(f"Slurm has forgotten job {job}, or never had it ({error}): give its log instead") from None
    rows = [dict(zip(columns, line.split(_SEPARATOR), strict=False)) for line in text.split("\n") if _SEPARATOR in line]
    if len(rows) != 1:
        many = f"job {job} has {len(rows)} parts: name one, such as {rows[0]['JobID']}" if rows else ""
        raise InputError(many or f"Slurm knows no job {job}")
    fields = rows[0] | {"State": rows[0]["State"].partition(" ")[0]}
    fields["ArrayJobId"], _, fields["ArrayTaskId"] = fields["JobID"].partition("_")
    if not fields.get("StdOut"):
        given = _GIVEN_FILE.findall(fields.get("SubmitLine", ""))
        default = "slurm-%A_%a.out" if fields["ArrayTaskId"] else "slurm-%j.out"
        fields |= dict(zip(_SINCE_24_05, given or [default], strict=False))
    return fields


def _expanded(name: str, fields: Mapping[str, str], first_node: str) -> str:
    """sbatch's patterns in a file's name, for the batch step."""
    job = fields.get("JobIDRaw", "")
    values = {"j": job, "J": job, "A": fields.get("ArrayJobId", job), "a": fields.get("ArrayTaskId") or "4294967294"}
    values |= {"n": "0", "t": "0"}
    texts = {"x": fields.get("JobName"), "u": fields.get("User"), "N": fields.get("BatchHost", first_node)}
    texts |= {"s": "batch", "%": "%"}

    def value(match: re.Match[str]) -> str:
        return values[match[2]].zfill(int(match[1] or 0)) if match[2] in values else texts.get(match[2]) or match[0]

    return _PATTERN.sub(value, name)


def remote_lines(hosts: Sequence[Connection], path: str, timeout_s: float) -> list[str] | None:
    """The lines that matter, picked on the first of these hosts that has the file. None if none has."""
    needles = shlex.join(word for needle in NEEDLES for word in ("-e", needle.decode()))
    quoted, half = shlex.quote(path), _MOST_REMOTE_BYTES // 2
    picked = f"LC_ALL=C grep -a -F -A2 {needles} -- {quoted} | {{ head -c {half}; echo; tail -c {half}; }}"
    for host in hosts:
        try:
            output = shell_on(host, f"test -f {quoted} && test -r {quoted} && {picked}", timeout_s=timeout_s)
        except ProcessError:
            continue
        if output.status == 0:
            return [line[-8192:] for line in output.stdout.splitlines()]
    return None
