"""What the suite says, and assertions whose expected and observed values reach the report."""

from __future__ import annotations

from typing import NamedTuple

from fabricops.model.finding import Finding


class Verdicts(NamedTuple):
    """`shared` has the findings of the checks that `drift` shares; `tests` has one for each other test and device."""

    shared: list[Finding]
    tests: list[Finding]


class Mismatch(AssertionError):
    def __init__(self, expected: object, observed: object, fix: str) -> None:
        super().__init__(f"expected {expected}, observed {observed}: {fix}")
        self.expected = str(expected)
        self.observed = str(observed)
        self.fix = fix


def confirm(expected: object, observed: object, fix: str) -> None:
    """Fail the test unless the two values are equal."""
    __tracebackhide__ = True
    if expected != observed:
        raise Mismatch(expected, observed, fix)
