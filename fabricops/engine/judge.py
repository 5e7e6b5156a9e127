"""Facts to a Report: every check, then common causes, then waivers, then the checks that weigh those findings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from fabricops.engine.catalogue import all_checks, settings_of
from fabricops.engine.causes import SEVERITY, Raised, fold_causes
from fabricops.engine.coverage import not_checked, oldest_evidence
from fabricops.engine.evaluate import evaluate, finding_of
from fabricops.engine.images import why_not_live
from fabricops.engine.losses import for_a_job, losses_of
from fabricops.engine.waivers import apply_waivers
from fabricops.model.change import Comparison, Impact
from fabricops.model.check import Check
from fabricops.model.facts import Facts, Target
from fabricops.model.finding import Finding, Outcome, Report, Status, Subject
from fabricops.model.hostlist import natural_key
from fabricops.model.scope import DRIFT

_QUIET = (Status.PASS, Status.SKIPPED)
_UNTOLD = (Status.SKIPPED, Status.UNKNOWN)
_CAPACITY = "path.capacity"
_NOT_SET = "not set"


def judge(
    facts: Facts, *, keep_all: bool = False, checks: Iterable[Check] | None = None, two_cores: bool = False
) -> Report:
    """Judge a snapshot. Passes and skips are counted, and with `keep_all` also listed.

    With `two_cores`, a child process judges the hosts while this one judges the fabric.
    """
    offered = all_checks(facts.site.folder) if checks is None else checks
    chosen = [check for check in offered if facts.scope.purpose in check.purposes]
    # Without the check that weighs lost capacity, a loss stays the failure that its own check calls it.
    verdicts = _Verdicts(facts, keep_all, weighs_losses=any(check.id == _CAPACITY for check in chosen))
    first, last = ([check for check in chosen if check.last is which] for which in (False, True))
    run = verdicts.run_on_two_cores if two_cores and not keep_all else verdicts.run
    facts.findings = findings = verdicts.of(run(first))
    findings = [*findings, *verdicts.of(verdicts.run(last))]
    for finding in findings:
        verdicts.counts[finding.status] += 1
    findings.sort(key=lambda each: (-SEVERITY[each.status], natural_key(str(each.subject)), each.key))
    findings += verdicts.quiet.values()
    return Report(
        tuple(findings),
        verdicts.counts,
        oldest_evidence(facts),
        scope=facts.scope,
        passed=verdicts.passed,
        not_checked=not_checked(facts, verdicts.judged),
    )


class _Verdicts:
    """Runs checks, and keeps count of their passes and skips. `judged` has the checks that could tell something."""

    def __init__(self, facts: Facts, keep_all: bool, weighs_losses: bool) -> None:
        self._facts, self._keep_all, self._weighs_losses = facts, keep_all, weighs_losses
        self.counts = dict.fromkeys(Status, 0)
        self.quiet: dict[tuple[str, str, str], Finding] = {}
        self.passed: set[Subject] = set()
        self.judged: set[str] = set()

    def run(self, checks: Iterable[Check]) -> list[list[Raised]]:
        """What each check raises."""
        return [list(self._run(check)) for check in checks]

    def run_on_two_cores(self, checks: list[Check]) -> list[list[Raised]]:
        from fabricops.system.forking import in_child  # the on-node checker does not carry it

        of_hosts = [check for check in checks if check.function.__module__.startswith("fabricops.hosts.")]
        others = [check for check in checks if check not in of_hosts]

        def judge_hosts() -> tuple[list[list[Raised]], dict[Status, int], set[Subject], set[str]]:
            own = _Verdicts(self._facts, False, self._weighs_losses)
            return own.run(of_hosts), own.counts, own.passed, own.judged

        with in_child(judge_hosts) as result:
            here = self.run(others)
            there, counts, passed, judged = result()
        self.counts = {status: count + counts[status] for status, count in self.counts.items()}
        self.passed |= passed
        self.judged |= judged
        raised = dict(zip((check.id for check in (*others, *of_hosts)), (*here, *there)))
        return [raised[check.id] for check in checks]

    def of(self, by_check: list[list[Raised]]) -> list[Finding]:
        """The findings, with causes folded and waivers applied."""
        raised: dict[tuple[str, str, str], Raised] = {}
        for of_check in by_check:
            for each in of_check:
                earlier = raised.get(each.finding.key)
                if earlier is None or SEVERITY[each.finding.status] > SEVERITY[earlier.finding.status]:
                    raised[each.finding.key] = each
        for key in raised:
            self.quiet.pop(key, None)
        causes = [each for each in fold_causes(list(raised.values())) if not self._passes(each)]
        if self._weighs_losses:
            causes = [for_a_job(self._facts, each) for each in causes]
        return apply_waivers(self._facts, causes)

    def _passes(self, raised: Raised) -> bool:
        """A loss that is meant is a pass, except to a job, which has to do without the part all the same."""
        finding = raised.finding
        if not raised.meant or (self._weighs_losses and finding.lost[0].share):
            return False
        self.counts[Status.PASS] += 1
        if self._keep_all:
            self.quiet[finding.key] = finding._replace(status=Status.PASS, blocks=None, lost=(), obscures=())
        return True

    def _run(self, check: Check) -> Iterator[Raised]:
        facts = self._facts
        settings, is_drift = settings_of(facts.site, check), facts.scope.purpose == DRIFT
        for target, said in () if settings is None else evaluate(check, facts, settings):
            outcome = _outcome_of(check, target, said, is_drift) if isinstance(said, Comparison) else said
            meant = bool(outcome.lost) and outcome.status is Status.PASS
            if meant:
                outcome = outcome._replace(status=Status.FAIL)
            if outcome.status not in _UNTOLD:
                self.judged.add(check.id)
            if outcome.status not in _QUIET:
                finding = finding_of(check, target, outcome)
                lost = losses_of(facts, finding, outcome.lost)
                yield Raised(finding._replace(lost=lost), check.vital, outcome.explains, meant)
                continue
            self.counts[outcome.status] += 1
            if outcome.status is Status.PASS:
                self.passed.add(outcome.subject or target.subject)
            if self._keep_all:
                finding = finding_of(check, target, outcome)
                self.quiet.setdefault(finding.key, finding)


def _outcome_of(check: Check, target: Target, comparison: Comparison, also_after_reboot: bool) -> Outcome:
    intended, running, later = comparison.intended, comparison.running, comparison.after_reboot
    setting, subject, affects = comparison.setting, comparison.subject, comparison.affects
    if comparison.tolerated or (running == intended and (later == intended or not also_after_reboot)):
        return Outcome(Status.PASS, intended, running, None, None, setting, subject, affects)
    observed = running or _NOT_SET
    if running == intended:
        observed = f"{later or _NOT_SET} after reboot"
    elif later != running:
        observed += f" ({later or _NOT_SET} after reboot)"
    harmless = running == intended or comparison.impact is Impact.NONE
    apply = f"fabricops apply --only {check.area}" + ("" if harmless else f" --allow {comparison.impact}")
    fix = f"run `{apply}`"
    if not comparison.managed:
        fix = "change it by hand, or correct the intent: its section has `managed: false`"
    elif comparison.blocked:
        fix = comparison.blocked
    elif also_after_reboot and (not_live := why_not_live(check, target, comparison)):
        fix = not_live
    elif intended is None:
        fix = f"declare it in intent, or remove it with `{apply} --prune`"
    expected = "not declared" if intended is None else intended
    detail, explains = comparison.detail, comparison.explains
    return Outcome(Status.FAIL, expected, observed, fix, detail, setting, subject, affects, explains)
