"""The file of RoCE settings that hosts keep. Both of its readers still open the frozen sample."""

import json
from pathlib import Path

import pytest

from fabricops.hosts.roce.checks import NAMES, describe
from fabricops.hosts.roce.settings import parse_stored, roce_variables
from fabricops.intent.site import load_site
from fabricops.model.evidence import Unreadable
from tests.support.garbling import garbled_documents, garbled_texts
from tests.support.host_site import intent
from tests.support.role_code import load
from tests.support.schemas import conforms
from tests.support.sites import write_tree

SAMPLE = Path(__file__).with_name("samples") / "host-roce-1.json"
program = load("roce", "files/fabricops_roce.py")


@pytest.fixture
def site(tmp_path):
    return load_site(write_tree(tmp_path, {"intent/site.yml": intent()}))


def test_the_sample_opens_and_is_what_intent_gives_today(site):
    nics = roce_variables(site, site.node_types["gpu"])["roce_nics"]
    conforms({"version": 1, "nics": nics}, "host-roce")
    assert parse_stored(SAMPLE.read_text()) == program.load(str(SAMPLE)) == {"rail0": nics["rail0"]}


def test_a_newer_version_is_refused_by_name(tmp_path):
    newer = write_tree(tmp_path, {"roce.json": '{"version": 2}'}) / "roce.json"
    with pytest.raises(Unreadable, match="version 2"):
        parse_stored(newer.read_text())
    with pytest.raises(program.Failure, match="version 2"):
        program.load(str(newer))


def test_a_damaged_file_is_replaceable_or_can_be_compared(site):
    document = json.loads(SAMPLE.read_text())
    wanted, unusable = document["nics"]["rail0"], 0
    for text in (*garbled_texts(SAMPLE.read_text(), 200), *map(json.dumps, garbled_documents(document, 600))):
        try:
            stored = parse_stored(text)
        except Unreadable:
            continue
        unusable += stored is None
        for values in (stored or {}).values():
            for key in NAMES:
                assert isinstance(describe(key, values.get(key), wanted, site.fabrics["compute"].qos), str | None)
    assert unusable > 100
