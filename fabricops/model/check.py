"""The two decorators that declare checks. The engine finds their results in each feature's modules of checks."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Callable, NamedTuple, TypeVar

from fabricops.model.facts import Facts, Target
from fabricops.model.scope import DRIFT, PREFLIGHT

T = TypeVar("T", bound=Target)


class Check(NamedTuple):
    """`area` is set for a comparison, and names the part of `apply` that mends it; `reads`, for a site's own check.

    One that is `last` runs after the others, and finds their findings in `facts.findings`.
    """

    id: str
    over: Callable[[Facts], Iterable[Target]]
    function: Callable[..., Any]
    purposes: Collection[str]
    vital: bool = False
    area: str | None = None
    reads: Mapping[str, Any] | None = None
    last: bool = False

    @property
    def settings(self) -> Mapping[str, Any]:
        """The thresholds that a site may tune, with their defaults: the function's keyword-only arguments."""
        return self.function.__kwdefaults__ or {}


def check(
    id: str,
    *,
    over: Callable[[Facts], Iterable[T]],
    purposes: Collection[str] = (DRIFT, PREFLIGHT),
    vital: bool = False,
    last: bool = False,
) -> Callable[[Callable[[T], Any]], Check]:
    """Declare a check of every target that `over` lists.

    The function returns or yields Outcomes, or returns None where intent asks nothing of it or another check
    owns the cause. Its docstring is its documentation: a line that says what holds, then paragraphs that start
    with `Reads:`, `Why:` and `Next:`. When a `vital` check fails, its nodes are unfit even under a waiver.
    """
    return lambda function: Check(id, over, function, purposes, vital, last=last)


def compares(
    id: str,
    *,
    area: str,
    over: Callable[[Facts], Iterable[T]],
    purposes: Collection[str] = (DRIFT, PREFLIGHT),
) -> Callable[[Callable[[T], Any]], Check]:
    """Declare a comparison: a check that yields Comparisons, from which both drift and plan follow.

    It may yield Outcomes among them, such as `unknown` for one setting. Pre-flight judges running values only.
    """
    return lambda function: Check(id, over, function, purposes, area=area)
