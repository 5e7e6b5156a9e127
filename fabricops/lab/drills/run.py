"""The drill: each known fault is injected into a healthy lab, judged as any site is, and healed."""

from __future__ import annotations

import tempfile
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from fabricops.engine.judge import judge
from fabricops.engine.scope import select
from fabricops.lab import injection, lifecycle
from fabricops.lab.drills.blame import JOB, Row, Unseen, known_rows
from fabricops.lab.handle import FULL, LIGHT, Lab
from fabricops.lab.managers import settle
from fabricops.lab.programs import LabError
from fabricops.lab.stage import PROGRAM
from fabricops.model.errors import InputError, did_you_mean
from fabricops.model.facts import Facts
from fabricops.model.finding import Finding, Status
from fabricops.model.progress import SILENT, Progress
from fabricops.model.scope import DRIFT
from fabricops.model.snapshot import Snapshot
from fabricops.system import process
from fabricops.system.resources import resource
from fabricops.verify.catalogue import shared_checks
from fabricops.workflows.verify import verify
from fabricops.workflows.workspace import Workspace

_READ_TIMEOUT_S, _SETTLING_S, _APPLY_TIMEOUT_S = 90, 90, 1800
LAB_FAILED = "its lab failed"
_ALARMS = (Status.FAIL, Status.UNKNOWN)


class Result(NamedTuple):
    """`findings` are those that the healthy lab did not have. A row that was left out says why in `not_run`.

    `disputed` has the verdicts that only one of `verify` and `drift` gave, under a check that they share.
    """

    row: Row | Unseen
    where: str = ""
    target: str = ""
    findings: Sequence[Finding] = ()
    detected: bool = False
    blamed: bool = False
    disputed: Sequence[str] = ()
    not_run: str | None = None

    @property
    def false_alarm(self) -> bool:
        return isinstance(self.row, Row) and self.row.check is None

    @property
    def right(self) -> bool:
        return not self.disputed and (not self.detected if self.false_alarm else self.detected and self.blamed)


def run(patterns: Sequence[str], folder: Path | None, level: str | None, progress: Progress = SILENT) -> list[Result]:
    """Drill the lab in `folder`, or else labs of the example sites, up to `level`."""
    if level not in (None, LIGHT, FULL):
        raise InputError(f"the drill's --level is {LIGHT} or {FULL}, not {level}")
    if folder and level:
        raise InputError("a lab has its level already: give --site or --level, not both")
    chosen = choose(patterns)
    rows = [row for row in chosen if isinstance(row, Row)]
    results = [Result(row, not_run=row.instead) for row in chosen if isinstance(row, Unseen)]
    if folder:
        return [*_in_own_lab(Lab(folder), rows, progress), *results]
    by_ground = defaultdict(list)
    for row in rows:
        by_ground[ground_of(row)].append(row)
    if level is None and any(needed != LIGHT for _, needed in by_ground):
        level = lifecycle.choose_level(progress.say)
    for (site, needed), own in by_ground.items():
        if needed != LIGHT and level == LIGHT:
            results += [Result(row, site, not_run=f"needs the {needed} level") for row in own]
            continue
        done: list[Result] = []
        try:
            with healthy_lab(site, needed, progress) as lab:
                for result in Drill(lab, site).of(own, progress):
                    done.append(result)
        except LabError as error:
            progress.say(f"error: {error}")
            done += [Result(row, site, not_run=LAB_FAILED) for row in own[len(done) :] or own[-1:]]
        results += done
    order = {id(row): number for number, row in enumerate(chosen)}
    return sorted(results, key=lambda result: order[id(result.row)])


def choose(patterns: Sequence[str]) -> list[Row | Unseen]:
    """The rows with these ids, by id: faults first, and then false alarms."""
    rows = sorted(known_rows(), key=lambda row: (isinstance(row, Row) and row.check is None, row.id))
    ids = [row.id for row in rows]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in ids):
            raise InputError(f"the drill has no fault {pattern}: {did_you_mean(pattern, ids)}")
    return [row for row in rows if not patterns or _matches(row.id, patterns)]


def ground_of(row: Row) -> tuple[str, str]:
    """The example site and the level at which a row is drilled."""
    fault = injection.find_fault(row.fault or row.id)
    return row.site or fault.kinds[0], row.level or fault.levels[0]


@contextmanager
def healthy_lab(site: str, level: str, progress: Progress = SILENT) -> Iterator[Lab]:
    """A lab of an example site, configured as its intent says."""
    progress.say(f"Starting the {site} site at the {level} level")
    with tempfile.TemporaryDirectory(prefix="fabricops-drill-") as scratch:
        lab = lifecycle.up(resource("inventory", site), level, Path(scratch, "lab"), owned=True, say=progress.say)
        try:
            if level == FULL or any(switch.platform for switch in lab.site.switches.values()):
                apply = [*PROGRAM, "apply", "--yes", "--allow", "disruptive", "--assume-idle"]
                done = process.run(apply, timeout_s=_APPLY_TIMEOUT_S, cwd=lab.folder)
                if done.status:
                    said = f"{done.stderr[-600:]}{done.stdout[-1400:]}"
                    raise LabError(f"`apply` exited with {done.status} in the {site} lab: {said}")
            yield lab
        finally:
            lifecycle.down(lab.folder)


def _in_own_lab(lab: Lab, rows: Sequence[Row], progress: Progress) -> list[Result]:
    if injection.active_faults(lab):
        raise InputError("the drill needs a healthy lab: `fabricops lab heal` heals this one")
    kinds = {fabric.kind for fabric in lab.site.fabrics.values()}
    fitting: dict[tuple[str, str | None, str | None], Row] = {}
    for row in rows:
        site, _ = ground_of(row)
        fits = row.level in (None, lab.level) and (site in kinds or site not in injection.KINDS)
        has_target = row.targets is None or row.targets(lab)
        if fits and has_target and injection.find_fault(row.fault or row.id).applies_to(lab):
            fitting.setdefault((row.id, row.fault, row.check), row)
    results = list(Drill(lab, lab.folder.name).of(list(fitting.values()), progress))
    drilled = {row.id for row in fitting.values()}
    others = {row.id: row for row in rows if row.id not in drilled}
    return results + [Result(row, not_run="does not apply to this lab") for row in others.values()]


class Drill:
    """One healthy lab. Its first reading is the counters' baseline; nothing is kept in the site's state."""

    def __init__(self, lab: Lab, name: str) -> None:
        self._lab, self._name = lab, name
        self._workspace = Workspace(lab.folder, timeout_s=_READ_TIMEOUT_S)
        self._baseline: Snapshot | None = None
        self._usual: set[tuple[object, ...]] = set()

    def of(self, rows: Sequence[Row], progress: Progress = SILENT) -> Iterator[Result]:
        progress.start(f"Drilling {self._name}", len(rows))
        try:
            for row in rows:
                yield self.one(row)
                progress.advance()
        finally:
            progress.finish()
        self.require_health("after the drill")

    def one(self, row: Row) -> Result:
        lab, baseline = self._lab, self._baseline or self.require_health(f"before {row.id}")
        fault = injection.find_fault(row.fault or row.id)
        target = fault.resolve(lab, row.targets(lab)[0] if row.targets else None)
        subjects = row.subjects(lab, target)
        injection.inject(lab, fault.name, target)
        try:
            since = self._read(row.purpose, None, None)[0] if row.old else baseline
            snapshot, findings = self._read(row.purpose, JOB if row.job else None, since)
            disputed = self._disputed([*target.split(","), *subjects])
        finally:
            injection.heal(lab, fault.name, target)
        if lab.level == FULL or any(
            baseline.evidence(n).boot_id != r.get("boot_id") for n, r in snapshot.devices.items()
        ):
            self._baseline = None  # real counters stay grown, and a reboot voids the baseline
        new = [each for each in findings if (*each.key, each.status) not in self._usual]
        return Result(row, self._name, target, new, *_verdict(row, subjects, new), disputed)

    def _disputed(self, subjects: Collection[str]) -> list[str]:
        """Run `verify` and `drift` on the devices of these subjects, or on the whole site where they name none."""
        workspace, checks = self._workspace, shared_checks()
        site, devices = workspace.site, [subject.partition(":")[0] for subject in subjects]
        nodes, switches = ([name for name in known if _matches(name, devices)] for known in (site.nodes, site.switches))
        scope = select(site, nodes=nodes, switches=switches) if nodes or switches else select(site)
        with ThreadPoolExecutor(1) as pool:
            verified = pool.submit(verify, site, workspace.inventory, scope, (), _READ_TIMEOUT_S)
            drifted = judge(Facts(site, scope, workspace.collect(scope)), checks=checks)
        ids = {check.id for check in checks} | {"verify.suite"}
        by_verify, by_drift = (
            {f"{each.status} {' '.join(each.key).strip()}" for each in report.findings if each.check in ids}
            for report in (verified.result().without_passes(), drifted)
        )
        return sorted(f"only {'verify' if each in by_verify else 'drift'}: {each}" for each in by_verify ^ by_drift)

    def require_health(self, when: str) -> Snapshot:
        """A real subnet goes on changing after its managers' election, until the winner has swept and routed it."""
        patience = time.monotonic() + (_SETTLING_S if self._lab.level == FULL else 0)
        while True:
            self._baseline, findings = self._read(DRIFT, None, None)
            alarm = next((each for each in findings if each.status in _ALARMS), None)
            if alarm is None:
                self._usual = {(*each.key, each.status) for each in findings}
                return self._baseline
            if time.monotonic() > patience:
                said = f"{alarm.status} {alarm.check} {alarm.subject}: {alarm.observed or alarm.evidence}"
                raise LabError(f"the {self._name} lab is not healthy {when}: {said}")
            for fabric in self._lab.site.fabrics:
                settle(self._lab, fabric)

    def _read(self, purpose: str, job: str | None, baseline: Snapshot | None) -> tuple[Snapshot, Sequence[Finding]]:
        running = [host for host in self._lab.hosts if job and "job" in self._lab.state(host)]
        scope = select(self._workspace.site, purpose, nodes=running or None)._replace(job=job)
        snapshot = self._workspace.collect(scope)
        return snapshot, judge(Facts(self._workspace.site, scope, snapshot, baseline)).findings


def _verdict(row: Row, subjects: Collection[str], findings: Sequence[Finding]) -> tuple[bool, bool]:
    """Whether it was detected, and whether the right part was blamed, and no other."""
    if row.check is None:
        wanted = {Status.UNKNOWN} if row.status is Status.UNKNOWN else set()
        return {each.status for each in findings if each.status in _ALARMS} != wanted, False
    patterns = row.check.split("|")
    found = [each for each in findings if each.status is row.status and _matches(each.check, patterns)]
    blaming = [*found, *(each for each in findings if each.status is Status.FAIL)]
    return bool(found), bool(found) and all(_matches(str(each.subject), subjects) for each in blaming)


def _matches(name: str, patterns: Collection[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
