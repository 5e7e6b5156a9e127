"""Showing on stderr that a command is alive: bars on a terminal, and elsewhere a timestamped line now and then."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from datetime import timedelta
from typing import Any, Self

from fabricops.model.progress import Progress

# Well within the 30 s that are promised: decoding a large snapshot keeps every other thread waiting for seconds.
BEAT_S = 20.0


class TerminalProgress(Progress):
    """Use it in a `with` around the whole command, which is the time that it shows."""

    def __init__(self, beat_s: float = BEAT_S) -> None:
        self._beat_s = beat_s
        self._began = time.monotonic()
        self._on_terminal = bool(sys.stderr) and sys.stderr.isatty()
        self._over = threading.Event()
        self._doing = self._stage = ""
        self._done = self._total = 0
        self._live: Any = None

    def __enter__(self) -> Self:
        if sys.stderr and not self._on_terminal:
            threading.Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._doing = ""
        self.finish()

    def start(self, what: str, total: int) -> None:
        self._stage, self._done, self._total = what, 0, total
        self._show()

    def advance(self) -> None:
        self._done += 1

    def finish(self) -> None:
        self._stage = ""
        self._show()

    def doing(self, text: str) -> None:
        self._doing = text
        self._show()

    def say(self, text: str) -> None:
        from fabricops.reports.wording import printable

        print(printable(text), file=sys.stderr, flush=True)

    def _standing(self) -> str:
        from fabricops.reports.wording import printable

        stage = self._stage and f"{self._stage}: {self._done:,} of {self._total:,}"
        taken = timedelta(seconds=round(time.monotonic() - self._began))
        return printable(f"[{taken}] {'; '.join(filter(None, [self._doing, stage])) or 'still working'}")

    def _beat(self) -> None:
        while not self._over.wait(self._beat_s):
            from fabricops.reports.wording import when

            with contextlib.suppress(OSError):  # nobody reads it any more, which must not stop a rollout
                # Not through sys.stderr, whose lock a process that is forked meanwhile would inherit.
                os.write(2, f"{when(time.time())} {self._standing()}\n".encode(errors="replace"))

    def _show(self) -> None:
        if self._live and not (self._doing or self._stage):
            self._live.stop()
            self._live = None
        elif self._on_terminal and not self._live and (self._doing or self._stage):
            from rich.console import Console
            from rich.live import Live

            screen = Console(stderr=True)
            self._live = Live(console=screen, get_renderable=self._drawn, transient=True, redirect_stdout=False)
            self._live.start(refresh=True)

    def _drawn(self) -> Any:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.text import Text

        bars = [ProgressBar(self._total, self._done, width=40)] if self._stage else []
        return Group(Text(self._standing()), *bars)
