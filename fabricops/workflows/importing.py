"""`import`."""

from __future__ import annotations

import contextlib
import itertools
import os
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from fabricops.adopt.drafting import Drafted
from fabricops.adopt.files import survey_files
from fabricops.adopt.inputs import read_sources
from fabricops.intent.inventory import RECORD, find_sources, has_hosts_file, load_inventory, record_sources
from fabricops.intent.site import load_site
from fabricops.model.errors import InputError, IntentError, Problem
from fabricops.reports.importing import outlier_lines
from fabricops.system.files import write_atomically
from fabricops.workflows.workspace import Workspace

_OUTLIERS = "outliers.txt"


def import_site(workspace: Workspace, paths: Sequence[Path | str], *, force: bool = False) -> dict[str, Any]:
    """Draft the site's intent folder, whole or not at all. With `force`, one that exists is moved aside."""
    target = workspace.folder / "intent"
    if not force and target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(
            f"{target} exists, and import overwrites nothing: choose another --site, or give --force to move it aside"
        )
    names = None if workspace.local else _inventory_names(workspace)
    if paths:
        if workspace.nodes or workspace.switches:
            raise InputError("files are imported whole: --nodes and --switches do not go with --from")
        survey = survey_files(read_sources(paths, names or (), workspace.timeout_s), workspace.fabric, names or ())
    else:
        from fabricops.workflows.surveying import survey_cluster

        survey = survey_cluster(workspace, names)
    drafted = Drafted(survey, names)
    outliers = [outlier._asdict() for outlier in drafted.outliers]
    files = drafted.files | ({_OUTLIERS: "\n".join(outlier_lines(outliers)) + "\n"} if outliers else {})
    problems, moved = _install(files, target)
    recorded, said = _record_inventory(workspace, force)
    remarks = [*drafted.remarks, *moved, *said]
    if problems:
        remarks.append(f"the draft needs {len(problems)} corrections, which `fabricops validate` lists: {problems[0]}")
    unread = any(outlier.kind == "unread" for outlier in drafted.outliers)
    if names is None and not workspace.local:
        remarks.append("to read the hosts themselves, add an Ansible inventory as hosts.ini or hosts.yml")
    return {
        "status": "fail" if problems else "unknown" if unread else "pass",
        "written": [str(target / name) for name in sorted(files)] + recorded,
        "summary": drafted.summary,
        "outliers": outliers,
        "remarks": remarks,
    }


def _inventory_names(workspace: Workspace) -> Collection[str] | None:
    sources = find_sources(workspace.folder, workspace.inventory_sources)
    if not sources:
        return None
    with contextlib.suppress(OSError):  # Ansible runs in the site's folder
        workspace.folder.mkdir(parents=True, exist_ok=True)
    return load_inventory(workspace.folder, sources, workspace.vault_args, names_only=True).connections.keys()


def _record_inventory(workspace: Workspace, force: bool) -> tuple[list[str], list[str]]:
    """Note what -i named, so that later commands find it. Returns the file that was written, and any remark."""
    folder = workspace.folder
    if workspace.local or not workspace.inventory_sources:
        return [], []
    given, written = find_sources(folder, workspace.inventory_sources), []

    def is_found() -> bool:
        with contextlib.suppress(InputError):
            return [*map(os.path.realpath, find_sources(folder))] == [*map(os.path.realpath, given)]
        return False

    if not is_found() and not has_hosts_file(folder) and (force or not (folder / RECORD).exists()):
        record_sources(folder, given)
        written = [str(folder / RECORD)]
    return written, [] if is_found() else [f"{folder} has another inventory, so give later commands the same -i"]


def _install(files: Mapping[str, str], target: Path) -> tuple[Sequence[Problem], list[str]]:
    """Returns what `validate` will object to, and a remark if an earlier intent was moved."""
    problems: Sequence[Problem] = ()
    remarks = []
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".import-") as scratch:
            for name, text in files.items():
                write_atomically(Path(scratch, "intent", name), text)
            try:
                load_site(scratch)
            except IntentError as error:
                # What a cluster runs may be what intent refuses. The draft is still the best start.
                problems = error.problems
            if target.exists() and (not target.is_dir() or any(target.iterdir())):
                spare = (target.with_name(f"intent.before-import-{number}") for number in itertools.count(1))
                aside = target.rename(next(path for path in spare if not path.exists()))
                remarks.append(f"the earlier intent is now {aside}")
            Path(scratch, "intent").rename(target)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from None
    return problems, remarks
