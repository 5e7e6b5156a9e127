"""The files in a folder that ibdiagnet, Oxidized or RANCID keeps."""

from __future__ import annotations

import os
from pathlib import Path

from fabricops.model.errors import InputError

MOST_FILES = 20_000
# ibdiagnet writes the topology several times. Of one run's files, only the first of these is read.
_OF_IBDIAGNET = (".db_csv", ".ibnetdiscover", ".lst")


def files_in(folder: Path) -> list[Path]:
    """Those worth reading, at any depth. Hidden files, editors' backups and the folders of CVS are left out."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "CVS")
        files = [Path(parent, name) for name in sorted(names) if name[0] != "." and not name.endswith(("~", ",v"))]
        found += _one_for_each_run([file for file in files if file.is_file()])
        if len(found) > MOST_FILES:
            raise InputError(f"{folder} has more than the limit of {MOST_FILES:,} files")
    if not found:
        raise InputError(f"{folder} has no files")
    return found


def _one_for_each_run(files: list[Path]) -> list[Path]:
    best = {file.stem: file for suffix in reversed(_OF_IBDIAGNET) for file in files if file.suffix == suffix}
    runs = {stem for stem, file in best.items() if file.suffix == ".db_csv" or stem.startswith("ibdiagnet")}
    return [file for file in files if file.stem not in runs or file == best[file.stem]]


def only_file(path: Path) -> Path:
    """A file itself, or the one to read of a folder such as ibdiagnet's."""
    files = files_in(path) if path.is_dir() else [path]
    files = [file for file in files if file.suffix in _OF_IBDIAGNET] or files
    if len(files) > 1:
        raise InputError(f"{path} has {len(files):,} files to choose from: name one, such as {files[0]}")
    return files[0]
