"""The `fabricops` program."""

from __future__ import annotations

import atexit
import gc
import os
import sys

from fabricops import __version__


def main() -> None:
    if sys.argv[1:] == ["--version"]:  # answered before Typer is imported
        print(f"fabricops {__version__}")
        return
    # A large site is millions of objects that stay. By default the collector would walk them over and over.
    gc.set_threshold(200_000, 30, 100)
    atexit.register(gc.freeze)
    from fabricops.cli.app import app
    from fabricops.model.errors import ExitStatus, FabricopsError

    try:
        app(prog_name="fabricops")
    except FabricopsError as error:
        from fabricops.reports.wording import printable

        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(error.exit_status)
    except MemoryError:
        print("error: there is not enough memory for this input", file=sys.stderr)
        sys.exit(ExitStatus.BAD_INPUT)
    except Exception as error:
        if os.environ.get("FABRICOPS_DEBUG"):
            import traceback

            traceback.print_exc()
        print(f"fabricops has a bug: {type(error).__name__}: {error}. FABRICOPS_DEBUG=1 shows where.", file=sys.stderr)
        sys.exit(ExitStatus.BUG)
