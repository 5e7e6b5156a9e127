"""What could not be read, or understood, is unknown: never a pass, never a failure, and never a crash."""

import os
import random
import re
import shutil

import pytest

from fabricops.crosschecks import alike_checks
from fabricops.engine.catalogue import checks_in
from fabricops.engine.features import FEATURES, check_modules
from fabricops.lab import injection
from fabricops.lab.drills.blame import JOB
from fabricops.model.evidence import Evidence
from fabricops.probe import recorder
from tests.support.hosts import having, read_host, read_lab_host, verdicts, with_entry

PACKAGES = ("hosts.ip", "hosts.links", "hosts.nics", "hosts.pcie", "hosts.gpus", "hosts.diagnostics", "jobs")
CHECKS = checks_in([*check_modules(each for each in FEATURES if each.package in PACKAGES), alike_checks])
OF_THE_JOB = {"purpose": "preflight", "job": JOB}
NOISE = "\x00\xff<html> 7 ¿"
# Their text only names something, or is never more than compared.
NAMES = re.compile(r"/(operstate|slaves|mii_status|lockdown|nvidia_peermem/version)$")


@pytest.fixture(scope="module")
def hosts(mixed_lab):
    """The records of healthy hosts on which a job runs."""
    injection.inject(mixed_lab, "fa-healthy-job")
    records = {host: read_lab_host(mixed_lab, host, **OF_THE_JOB) for host in ("ib1", "roce1", "roce2", "filer1")}
    injection.heal(mixed_lab)
    return records


def judged(lab, hosts, host, record):
    peers = {"roce1": hosts["roce1"]} if host == "roce2" else {}
    return verdicts(lab.site, {**peers, host: record}, baseline=hosts, checks=CHECKS, **OF_THE_JOB)


def used_by_checks(lab, hosts, host, monkeypatch):
    """The entries of a record that its verdicts depend on; of those that differ only in a number, the first."""
    used, lookup, hint = {}, Evidence._lookup, Evidence.hint

    def noting(evidence, section, key):
        if evidence.name == host:
            used.setdefault((section, re.sub(r"[0-9a-f]{4}:\S{7}|\d+", "", key)), (section, key))
        return lookup(evidence, section, key)

    with monkeypatch.context() as patch:
        patch.setattr(Evidence, "_lookup", noting)
        patch.setattr(Evidence, "hint", lambda evidence, *entry: hint(Evidence("a hint", evidence.record), *entry))
        assert having(judged(lab, hosts, host, hosts[host]), "fail", "warn", "unknown") == []
    assert len(used) > 20
    return list(used.values())


def is_unknown(findings):
    return bool(having(findings, "unknown")) and not having(findings, "fail")


@pytest.mark.parametrize("host", ["ib1", "roce2", "filer1"])
@pytest.mark.parametrize("error", ["Permission denied", "no answer within 10 s"])
def test_each_read_that_is_denied_or_times_out(mixed_lab, hosts, host, error, monkeypatch):
    wrong = [
        key
        for section, key in used_by_checks(mixed_lab, hosts, host, monkeypatch)
        if not is_unknown(judged(mixed_lab, hosts, host, with_entry(hosts[host], section, key, {"error": error})))
    ]
    assert wrong == []


@pytest.mark.parametrize("host", ["ib1", "roce2", "filer1"])
def test_each_file_and_output_that_is_garbled(mixed_lab, hosts, host, monkeypatch):
    wrong = []
    for section, key in used_by_checks(mixed_lab, hosts, host, monkeypatch):
        garbled = {"files": [NOISE], "commands": [[0, NOISE, ""], [1, "", "Operation not permitted"]]}.get(section, ())
        for value in () if NAMES.search(key) or isinstance(hosts[host][section][key], dict) else garbled:
            if not is_unknown(judged(mixed_lab, hosts, host, with_entry(hosts[host], section, key, value))):
                wrong.append((key, value))
    assert wrong == []


def damaged(text, chance):
    """Truncated, with its lines or words in another order, or with a character or a value replaced."""
    at = chance.randrange(len(text) + 1)
    separator = chance.choice(["\n", " ", ",", '"'])
    parts = text.split(separator)
    junk = chance.choice(["", "null", "[]", "{}", "-1", '"x"', "9" * 5000, "²", "\x00", "1e999"])
    values = list(re.finditer(r'"[^"]*"(?!:)|\d+|\[[^\[\]]*\]|\{[^{}]*\}', text))
    value = chance.choice(values).span() if values else (0, 0)
    return chance.choice(
        [
            text[:at],
            separator.join(chance.sample(parts, len(parts))),
            text[:at] + junk + text[at + 1 :],
            *[text[: value[0]] + junk + text[value[1] :]] * 3,
        ]
    )


@pytest.mark.parametrize("host", ["ib1", "roce2", "filer1"])
def test_no_damage_to_any_text_makes_a_check_crash(mixed_lab, hosts, host, monkeypatch):
    chance = random.Random(5)
    for section, key in used_by_checks(mixed_lab, hosts, host, monkeypatch):
        value = hosts[host][section][key]
        for _ in range({"files": 3, "commands": 25}.get(section, 0) * (not isinstance(value, dict))):
            other = damaged(value, chance) if section == "files" else [0, damaged(value[1], chance), ""]
            findings = judged(mixed_lab, hosts, host, with_entry(hosts[host], section, key, other))
            assert not [each for each in findings if "the check raised" in (each.evidence or "")]


@pytest.mark.parametrize(("read_for", "judged_for"), [("drift", "preflight"), ("preflight", "drift")])
def test_the_snapshot_of_one_command_serves_the_other(mixed_lab, read_for, judged_for):
    records = {"roce1": read_lab_host(mixed_lab, "roce1", purpose=read_for)}
    assert having(verdicts(mixed_lab.site, records, purpose=judged_for, checks=CHECKS), "fail", "warn", "unknown") == []


def with_tool(lab, tmp_path, name, script):
    tools = shutil.copytree(lab.machine("roce1").tools, tmp_path / "tools")
    (tools / name).unlink()
    if script is not None:
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    return verdicts(lab.site, {"roce1": read_host(lab.site, "roce1", lab.machine("roce1").root, tools)}, checks=CHECKS)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (None, "ip is not installed"),
        ("exec sleep 600", "no answer within"),
        ("echo 'Cannot open netlink socket: Permission denied' >&2; exit 1", "Permission denied"),
        ('echo \'[{"ifindex": 1, "ifna\'', "is not the JSON"),
    ],
)
def test_a_tool_that_intent_depends_on(mixed_lab, tmp_path, monkeypatch, script, said):
    run = recorder._run
    hangs = "sleep" in (script or "")

    def impatient(argv, env, timeout_s, stdin):
        return run(argv, env, 0.2 if hangs and "/ip" in argv[0] else timeout_s, stdin)

    monkeypatch.setattr(recorder, "_run", impatient)
    findings = with_tool(mixed_lab, tmp_path, "ip", script)
    assert having(findings, "fail", "warn", "unknown") == [("address.subnet", f"roce1:rail{n}") for n in range(3)]
    assert all(said in each.evidence for each in findings if each.status == "unknown")
    assert not [each for each in findings if each.check.startswith(("route.", "address.")) and each.status == "pass"]


@pytest.mark.parametrize(
    ("tool", "check"),
    [
        ("devlink", "nic.health"),
        ("mstlink", "link.optics"),
        ("ethtool", "roce.pause-storm"),
        ("nvidia-smi", "gpu.throttling"),
    ],
)
def test_an_optional_tool_that_is_not_installed_is_skipped(mixed_lab, tmp_path, tool, check):
    findings = with_tool(mixed_lab, tmp_path, tool, None)
    assert having(findings, "fail", "warn", "unknown") == []
    assert {(each.status, "installed" in each.evidence) for each in findings if each.check == check} == {
        ("skipped", True)
    }


def test_the_first_64_bytes_that_a_user_may_read_of_a_bridge_say_nothing_of_acs(mixed_lab, tmp_path):
    root = shutil.copytree(mixed_lab.machine("ib1").root, tmp_path / "root", symlinks=True)
    for bridge in (root / "sys/bus/pci/devices").glob("*/config"):
        os.truncate(bridge, 64)
    findings = verdicts(mixed_lab.site, {"ib1": read_host(mixed_lab.site, "ib1", root)}, checks=CHECKS)
    assert having(findings, "fail", "unknown") == [("host.acs", "ib1")]
    assert "only root" in findings[0].evidence
