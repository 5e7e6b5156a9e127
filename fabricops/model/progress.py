"""How long work tells what it is doing. The command line shows it; by default nothing does."""

from __future__ import annotations


class Progress:
    def start(self, what: str, total: int) -> None:
        """A stage of `total` steps begins."""

    def advance(self) -> None:
        """One step of the stage is done."""

    def finish(self) -> None:
        """The stage is over."""

    def doing(self, text: str) -> None:
        """Where a long run stands, above its stages, until the next call. An empty text says that the run is over."""

    def say(self, text: str) -> None:
        """A line that stays on the screen."""


SILENT = Progress()
