"""One cause is one finding: its symptoms are folded into it."""

from __future__ import annotations

from collections import defaultdict
from fnmatch import fnmatchcase
from typing import NamedTuple

from fabricops.model.finding import Explains, Finding, Status

SEVERITY = {Status.SKIPPED: 0, Status.PASS: 0, Status.WAIVED: 1, Status.WARN: 2, Status.UNKNOWN: 3, Status.FAIL: 4}


class Raised(NamedTuple):
    """A finding that is no pass or skip, with what its check says of it.

    One that is `meant`, such as a link that is disabled on purpose, is raised only to take in its symptoms.
    `members` are it and its symptoms as they were before any was folded.
    """

    finding: Finding
    vital: bool
    explains: Explains | None
    meant: bool = False
    members: tuple[Finding, ...] = ()


def fold_causes(raised: list[Raised]) -> list[Raised]:
    """Fold each symptom into the widest cause that explains it. A cause never hides a verdict worse than its own."""
    by_subject: dict[str, list[int]] = defaultdict(list)
    for index, each in enumerate(raised):
        by_subject[str(each.finding.subject)].append(index)
    left = dict(enumerate(raised))
    causes = {index: len(each.explains.subjects) for index, each in left.items() if each.explains}
    for index in sorted(causes, key=lambda index: (not raised[index].meant, -causes[index])):
        if index not in left:
            continue
        cause = left[index]
        symptoms: list[Raised] = []
        waiting = [cause.explains]
        while waiting:
            explains = waiting.pop()
            for other in (i for subject in explains.subjects for i in by_subject.get(subject, ())) if explains else ():
                if other != index and other in left and explains and _follows(left[other].finding, cause, explains):
                    symptoms.append(left.pop(other))
                    waiting.append(symptoms[-1].explains)
        if symptoms:
            left[index] = _with_symptoms(cause, symptoms)
    return list(left.values())


def _follows(symptom: Finding, cause: Raised, explains: Explains) -> bool:
    patterns = (pattern.partition(" ") for pattern in explains.checks)
    return SEVERITY[symptom.status] <= SEVERITY[cause.finding.status] and any(
        fnmatchcase(symptom.check, check) and fnmatchcase(symptom.item or "", item or "*")
        for check, _, item in patterns
    )


def _with_symptoms(cause: Raised, symptoms: list[Raised]) -> Raised:
    finding = cause.finding
    alike = [each for each in symptoms if each.finding.status is finding.status]
    affects = set(finding.affects).union(*(each.finding.affects for each in alike))
    checks = ", ".join(sorted({each.finding.check for each in symptoms}))
    note = f"explains {len(symptoms)} other finding{'s' * (len(symptoms) > 1)} ({checks})"
    evidence = f"{finding.evidence}; {note}" if finding.evidence else note
    vital = cause.vital or any(each.vital for each in alike)
    unread = (each.finding.affects for each in symptoms if each.finding.status is Status.UNKNOWN)
    obscures = set(finding.obscures).union(*unread, *(each.finding.obscures for each in symptoms))
    subjects = {subject for each in symptoms for subject in (each.finding.subject, *each.finding.symptoms)}
    lost = (*finding.lost, *(loss for each in symptoms for loss in each.finding.lost))
    folded = finding._replace(affects=affects, evidence=evidence, obscures=obscures, symptoms=subjects, lost=lost)
    members = tuple(member for each in (cause, *symptoms) for member in each.members or (each.finding,))
    return cause._replace(finding=folded, vital=vital, members=members)
