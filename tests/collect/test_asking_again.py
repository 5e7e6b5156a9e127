"""What gave no answer is asked for once more, where that can help."""

import pytest

from fabricops.collect import hosts
from fabricops.engine.scope import select
from fabricops.intent.site import load_site
from fabricops.model.evidence import Output
from fabricops.model.progress import SILENT
from fabricops.switches.platform import platform_named
from fabricops.switches.recording import record_switch
from tests.support.sites import EXAMPLES


@pytest.mark.parametrize(
    ("error", "asked"),
    [
        ("kex_exchange_identification: read: Connection reset by peer", 2),
        ("Connection closed by 127.0.0.1 port 22", 2),
        ("no answer within 60 s", 1),
        ("root@gpu001: Permission denied (publickey).", 1),
    ],
)
def test_a_host_is_asked_again_only_after_a_cut_connection(monkeypatch, error, asked):
    site, calls = load_site(EXAMPLES / "roce"), []

    def probe(site, inventory, readings, *_):
        calls.extend(readings)
        return {host: {"error": error} if len(calls) == 1 else {"time": 1} for host in readings}

    monkeypatch.setattr(hosts, "probe_hosts", probe)
    records = hosts.collect_hosts(site, None, select(site, nodes=["gpu001"]), 60, SILENT)
    assert (len(calls), "error" in records["gpu001"]) == (asked, asked == 1)


def test_a_command_that_a_switch_refuses_is_sent_once_more():
    platform, sent = platform_named("sonic"), []
    refused = platform.status_commands(())[-1]

    class Busy:
        def run(self, command):
            sent.append(command)
            return Output(1, "busy", "") if command == refused and sent.count(command) == 1 else Output(0, "{}", "")

    assert record_switch(Busy(), platform)["commands"][refused] == [0, "{}", ""]
    assert len(sent) == len(set(sent)) + 1
