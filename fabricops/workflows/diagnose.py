"""`diagnose`: why a job failed or was slow."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fabricops.diagnose.diagnosis import diagnosis
from fabricops.diagnose.log import Log
from fabricops.diagnose.scanning import scan
from fabricops.model.errors import InputError
from fabricops.model.finding import Report
from fabricops.model.hostlist import compress, expand
from fabricops.workflows.job_nodes import kubectl_of, on_labelled_nodes
from fabricops.workflows.workspace import Workspace

if TYPE_CHECKING:
    from fabricops.diagnose.locating import Locator
    from fabricops.diagnose.slurm_job import Job


def diagnose(workspace: Workspace, paths: Sequence[Path], job_id: str | None, selector: str | None = None) -> Report:
    if not paths and not job_id:
        raise InputError("give a job's log files, or --job and its id")
    has_site = (workspace.folder / "intent").is_dir() or workspace.folder != Path.cwd() or bool(workspace.snapshot)
    log, not_checked = Log(), [] if has_site else ["the site's cabling, addresses and history"]
    labelled = expand(on_labelled_nodes(workspace, selector, job_id).nodes or "")
    job: Job | None
    if job_id and (workspace.site.rollout.kubernetes if has_site else "/" in job_id):
        job = _read_pods(workspace, has_site, job_id, log, paths, not_checked)
    else:
        for path in _files(paths):
            log.read(scan(path), path.name, path.stat().st_mtime)
        job = _read_job(workspace, has_site, job_id, log, with_logs=not paths) if job_id else None

    def locator(failed_at: float) -> Locator:
        if job and job.start and not job.start - 60 <= failed_at <= (job.end or time.time()) + 60:
            failed_at = job.end or time.time()  # the log's clock is of another zone
        return _locator(workspace, log, failed_at, not_checked)

    report = diagnosis(log, locator if has_site else None, job.nodes if job else labelled)
    if job:
        about = {"id": job.id, "state": job.state, "nodes": compress(job.nodes), "start": job.start, "end": job.end}
        report.extra["summary"]["job"] = about | {"logs": list(map(str, paths or job.logs))}
    return report._replace(not_checked=tuple(not_checked))


def _files(paths: Sequence[Path]) -> list[Path]:
    """A folder stands for the files under it that are not empty. An empty file beside others is a quiet rank's."""
    found = []
    for path in paths:
        if not path.exists():
            raise InputError(f"cannot read {path}: No such file or directory")
        found += sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]
    if paths and not found:
        raise InputError(f"{paths[0]} has no files")
    return [path for path in found if not path.is_file() or path.stat().st_size] or found


def _read_job(workspace: Workspace, has_site: bool, job_id: str, log: Log, *, with_logs: bool) -> Job:
    from fabricops.diagnose.slurm_job import find_job, remote_lines
    from fabricops.schedulers.slurm import Slurm

    over_ssh = has_site and workspace.site.rollout.controller is not None
    slurm = (
        Slurm.of(workspace.site, workspace.inventory)
        if over_ssh
        else Slurm(hosts=workspace.site.nodes if has_site else ())
    )
    job = find_job(slurm, job_id)
    ended = job.end or time.time()
    if with_logs and not job.logs:
        raise InputError(f"Slurm knows no output file of job {job_id}: give its log as well as --job")
    for name in job.logs if with_logs else ():
        path = Path(name)
        if not over_ssh and path.is_file():
            log.read(scan(path) if path.stat().st_size else (), path.name, ended)
            continue
        first = workspace.inventory.connections.get(job.nodes[0]) if has_site else None
        lines = remote_lines([*filter(None, [first]), slurm.controller], name, workspace.timeout_s)
        if lines is None:
            places = f"{job.nodes[0]} or {slurm.controller.name}" if first else slurm.controller.name
            raise InputError(f"{name}, the log of job {job_id}, cannot be read on {places}: give it as well as --job")
        log.read(lines, path.name, ended)
    log.written = ended
    for event in job.events():
        log.add(event)
    return job


def _read_pods(
    workspace: Workspace, has_site: bool, name: str, log: Log, paths: Sequence[Path], not_checked: list[str]
) -> Job:
    from fabricops.diagnose.kubernetes_job import events_of, job_of, logs_of, with_node_names
    from fabricops.schedulers.kubectl import Kubectl

    kubectl = kubectl_of(workspace) if has_site else Kubectl()
    pods = [pod for pod in kubectl.job_pods(name) if pod.node]
    job = job_of(name, pods)
    log.written = job.end or time.time()
    given = [(path.name, scan(path)) for path in _files(paths)]
    for source, lines in given or logs_of(kubectl, pods, not_checked.append):
        log.read(with_node_names(lines, pods), source, log.written)
    for event in events_of(pods):
        log.add(event)
    return job


def _locator(workspace: Workspace, log: Log, failed_at: float, not_checked: list[str]) -> Locator:
    from fabricops.diagnose.addresses import AddressBook
    from fabricops.diagnose.locating import Locator
    from fabricops.diagnose.past import trouble_around
    from fabricops.history.store import LATEST, SnapshotStore
    from fabricops.model.facts import Facts

    site, store = workspace.site, SnapshotStore(workspace.state_dir)
    snapshot = workspace.saved_snapshot(workspace.snapshot) if workspace.snapshot else store.load(LATEST)
    if snapshot is None:
        not_checked.append("addresses and history, which `fabricops drift` has not recorded yet")

    trouble = {}
    if store.path.exists():
        with store.history() as db:
            trouble = trouble_around(db, failed_at)
    return Locator(AddressBook(site, snapshot and Facts(site, workspace.scope(), snapshot)), log, trouble)
