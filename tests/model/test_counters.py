import pytest

from fabricops.model.counters import baseline_of, growths, judge_growth
from fabricops.model.evidence import Inapplicable
from fabricops.model.facts import Facts
from fabricops.model.scope import Scope
from fabricops.model.snapshot import Snapshot


@pytest.mark.parametrize(
    ("before", "after", "seconds", "status", "observed"),
    [
        (200, 200, 3600, "pass", "within the limit"),
        (0, 10, 3600, "pass", "within the limit"),
        (0, 11, 3600, "fail", "errors +11 in 60 min"),
        (0, 1, 0.2, "pass", "within the limit"),
        (0, 11, 0, "fail", "errors +11 in under a minute"),
        (0, 200, 86400, "pass", "within the limit"),
        (0, 5000, 30 * 86400, "warn", "errors +5000 in 720.0 h; the baseline is too old to tell when"),
        (0, 240, 30 * 86400, "pass", "within the limit"),
        (0, 21, 7200, "fail", "errors +21 in 2.0 h"),
        (200, 3, 3600, "pass", "within the limit"),
        (200, 100, 3600, "warn", "errors at least +100 in 60 min"),
        (255, 255, 3600, "warn", "errors stopped at the maximum, and cannot be measured"),
        (254, 255, 3600, "warn", "errors stopped at the maximum, and cannot be measured"),
        (0, 255, 3600, "fail", "errors at least +255 in 60 min"),
    ],
)
def test_growth_is_judged_and_never_the_value(before, after, seconds, status, observed):
    outcome = judge_growth(growths({"errors": before}, {"errors": after}, seconds, {"errors": 255}), 10, "mend it")
    assert (outcome.status, outcome.observed) == (status, observed)


def test_a_counter_that_the_baseline_lacks_is_skipped():
    assert judge_growth(growths({}, {"errors": 9999}, 3600), 10, "mend it").status == "skipped"


def test_growth_within_the_limit_can_warn():
    assert judge_growth(growths({"down": 4}, {"down": 5}, 60), 1, "mend it", warn_below=True).status == "warn"


def facts(before, taken=1000, local=False):
    now = Snapshot(5000, {"gpu1": {"time": 5000, "boot_id": "a"}})
    return Facts(None, Scope((), (), (), local=local), now, None if before is None else Snapshot(taken, before))


def test_the_interval_is_on_the_clock_of_the_device():
    assert baseline_of(facts({"gpu1": {"time": 1400, "boot_id": "a"}}), "gpu1").seconds == 3600


@pytest.mark.parametrize(
    ("before", "reason"),
    [
        (None, "no baseline"),
        ({}, "no baseline"),
        ({"gpu1": {"error": "no route to host"}}, "no baseline"),
        ({"gpu1": {"time": 1000, "boot_id": "b"}}, "rebooted"),
    ],
)
def test_a_baseline_that_cannot_be_trusted_is_not_used(before, reason):
    with pytest.raises(Inapplicable, match=reason):
        baseline_of(facts(before), "gpu1")


def test_a_clock_that_was_set_back_loses_no_errors():
    ahead = {"gpu1": {"time": 9000, "boot_id": "a"}}
    assert baseline_of(facts(ahead), "gpu1").seconds == 4000, "by the clock of the control host"
    assert baseline_of(facts(ahead, taken=9000, local=True), "gpu1").seconds == 0
    with pytest.raises(Inapplicable, match="newer"):
        baseline_of(facts(ahead, taken=9000), "gpu1")
