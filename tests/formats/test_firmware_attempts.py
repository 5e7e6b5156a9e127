"""The record of staged firmware that hosts keep. Both of its readers still open the frozen sample."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from fabricops.hosts.firmware.checks import _tried
from fabricops.hosts.firmware.reads import ATTEMPTS
from fabricops.model.evidence import Evidence, Unreadable
from tests.support.garbling import garbled_documents
from tests.support.role_code import load
from tests.support.schemas import conforms

SAMPLE = (Path(__file__).with_name("samples") / "firmware-attempts-1.json").read_text()
CARD = SimpleNamespace(slot="0000:18:00", pci="0000:18:00.0", waiting={"version": "20.39.1002"})
role = load("firmware", "library/nic_firmware.py")


def tried(text):
    evidence = Evidence("n1", {"boot_id": "another", "files": {ATTEMPTS: text}})
    facts = SimpleNamespace(scope=SimpleNamespace(purpose="drift"))
    return _tried(SimpleNamespace(evidence=evidence, at=CARD, facts=facts), "version", "20.39.1002")


@pytest.fixture
def attempts(tmp_path, monkeypatch):
    def opened(text):
        (tmp_path / "record").write_text(text)
        return role.Attempts()

    monkeypatch.setattr(role, "ATTEMPTS", str(tmp_path / "record"))
    return opened


def test_the_sample_opens(attempts, tmp_path):
    assert tried(SAMPLE)
    record = attempts(SAMPLE)
    with pytest.raises(role.Refusal, match="power cycle"):
        record.refuse_second(CARD)
    record.note(CARD)
    conforms(json.loads((tmp_path / "record").read_text()), "firmware-attempts")


def test_a_newer_version_is_refused_by_name(attempts):
    with pytest.raises(Unreadable, match="version 2"):
        tried('{"version": 2}')
    with pytest.raises(role.Refusal, match="version 2"):
        attempts('{"version": 2}')


def test_damage_is_a_named_error(attempts):
    named = 0
    for text in map(json.dumps, garbled_documents(json.loads(SAMPLE), 200)):
        for reader in (tried, lambda text: attempts(text).refuse_second(CARD)):
            try:
                reader(text)
            except (Unreadable, role.Refusal) as error:
                named += "is damaged" in str(error)
    assert named > 100
