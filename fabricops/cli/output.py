"""Where a command's result goes: stdout or a file."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from fabricops.model.errors import FabricopsError, InputError, IntentError

if TYPE_CHECKING:
    from fabricops.model.finding import Report
    from fabricops.model.site import Site

_REPORTS = {".json": "json", ".xml": "junit", ".md": "markdown", ".prom": "prometheus", ".csv": "csv", ".html": "html"}
_EXPORTS = {".svg": "svg", ".dot": "dot", ".conf": "slurm", ".yaml": "slurm-yaml", ".yml": "slurm-yaml"}
# A JUnit case that vanished when it passed would break a CI system's history of it.
_NEEDS_PASSES = "junit"


def format_for(path: Path | None, choices: Sequence[str]) -> str:
    """The format where --format names none: the one that the name of --output promises, else the first choice."""
    suffix = path.suffix.lower() if path else ""
    format = (_REPORTS | _EXPORTS).get(suffix, choices[0])
    if format not in choices:
        raise InputError(
            f"--output {path}: this command writes no {suffix} file, only {', '.join(choices)}:"
            " choose another name, or give --format"
        )
    return format


def _print(text: str) -> None:
    """A reader that has seen enough, as `head` has, changes neither the exit status nor the files that are written."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        sys.stdout.write(text.encode(encoding, "replace").decode(encoding))
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it exits
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"cannot write to standard output: {error.strerror}") from None


@dataclass
class Output:
    format: str = "text"
    output_path: Path | None = None
    reports: Sequence[Path] | None = None
    show_all: bool = False
    _written: bool = False

    @property
    def colour(self) -> bool:
        return self.output_path is None and bool(sys.stdout) and sys.stdout.isatty() and not os.environ.get("NO_COLOR")

    @property
    def keep_all(self) -> bool:
        """Whether the report must list passes and skips."""
        return self.show_all or _NEEDS_PASSES in (self.format, *self.formats().values())

    def formats(self) -> dict[Path, str]:
        """The format of each --report."""
        for path in self.reports or ():
            if path.suffix.lower() not in _REPORTS:
                raise InputError(f"--report {path}: the name gives the format, so end it in {', '.join(_REPORTS)}")
        return {path: _REPORTS[path.suffix.lower()] for path in self.reports or ()}

    def write(self, text: str) -> None:
        self._written = True
        if self.output_path:
            from fabricops.system.files import write_atomically

            write_atomically(self.output_path, text)
        elif sys.stdout:  # it is None when the caller has closed it
            _print(text)

    def result(self, document: Mapping[str, Any], text: str) -> None:
        """Write `document` under --format json, with its `version` added, and `text` otherwise."""
        from fabricops.reports.json_report import dumps

        self.write(dumps(document) if self.format == "json" else text.rstrip("\n") + "\n")

    def report(self, report: Report, command: str, site: Site | None = None) -> NoReturn:
        """Write a report, and exit with its status."""
        from fabricops.reports import formats, wording
        from fabricops.system.files import write_atomically

        def rendered(format: str) -> str:
            listed = report.without_passes() if self.keep_all and not self.show_all else report
            listed = report if format == _NEEDS_PASSES else listed
            return formats.render(listed, format, command=command, site=site, colour=self.colour)

        try:
            self.write(rendered(self.format))
        finally:
            for path, format in self.formats().items():
                write_atomically(path, rendered(format))
        if self.output_path:
            print(f"{report.status.value.upper()}: {wording.tally(report)}; see {self.output_path}", file=sys.stderr)
        raise typer.Exit(report.exit_status)

    def error(self, error: FabricopsError) -> None:
        """A program that asked for JSON on stdout gets its one object, even now."""
        if self.format == "json" and not self._written and not self.output_path:
            problems = [problem._asdict() for problem in error.problems] if isinstance(error, IntentError) else []
            self.result({"status": "error", "error": str(error), "problems": problems}, "")
