"""Which links may be taken out of service, and how intent names them."""

import shutil

import pytest

from fabricops.engine.scope import select
from fabricops.intent.site import load_site
from fabricops.model.errors import IntentError
from fabricops.model.facts import Facts
from fabricops.model.snapshot import Snapshot
from fabricops.service import guard
from tests.support.sites import EXAMPLES, write_tree


def site_with(tmp_path, links):
    entries = ", ".join(f'{{link: "{link}", reason: errors}}' for link in links)
    shutil.copytree(EXAMPLES / "infiniband", tmp_path / "site")
    return load_site(write_tree(tmp_path / "site", {"intent/more.yml": f"version: 1\nout_of_service: [{entries}]"}))


@pytest.mark.parametrize(
    ("links", "down", "refused"),
    [
        (["leaf01:21"], [], {}),
        (["leaf01:21", "spine02:1"], [], {"spine02:1": "leave leaf01 with 50% of its bandwidth"}),
        (["leaf01:21"], ["leaf01:24"], {"leaf01:21": "`min_capacity_percent` is 75"}),
        (["leaf01:21", "leaf01:22"], ["leaf01:21", "leaf01:22"], {}),
        (["gpu001:rail0"], [], {}),
        (["gpu001:rail0"], ["gpu001:rail1"], {"leaf01:1": "cut off gpu001"}),
        (["leaf01:20"], [], {"leaf01:20": "cut off the subnet manager on sm1"}),
        (["leaf01:21"], ["leaf01:22", "leaf02:21", "leaf02:22"], {"leaf01:21": "cut off spine01"}),
    ],
)
def test_what_would_leave_too_little_is_refused(tmp_path, monkeypatch, links, down, refused):
    monkeypatch.setattr(guard, "carries", lambda facts, cable: str(cable.a) not in down)
    site = site_with(tmp_path, links)
    said = {
        str(port): why for port, why in guard.refusals(Facts(site, select(site), Snapshot(0, {})), "compute").items()
    }
    assert said.keys() == refused.keys()
    assert all(words in said[port] for port, words in refused.items()), said


@pytest.mark.parametrize(
    ("links", "said"),
    [(["leaf01:221"], "leaf01:2"), (["leaf01"], "cabled port"), (["leaf01:21", "spine01:1"], "a second time")],
)
def test_a_link_that_intent_lacks_or_lists_twice_is_named(tmp_path, links, said):
    with pytest.raises(IntentError, match=said):
        site_with(tmp_path, links)
