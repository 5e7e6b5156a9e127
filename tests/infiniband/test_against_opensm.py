"""Our reading of OpenSM's two files, held against what the real program makes of the same damaged text."""

import json
import re
import signal

import pytest

from fabricops.infiniband.opensm.opensm_conf import DEFAULTS, parse_options
from fabricops.infiniband.opensm.partitions_conf import FULL, PartitionError, parse_rules, tables
from fabricops.lab.roottree import root_tree
from fabricops.system.process import run
from tests.support.lab import require_level, wait_for
from tests.support.subnet import RECORDING, damaged

pytestmark = [pytest.mark.lab, pytest.mark.slow]

TOPOLOGY = """caguid=0x10
Ca 1 "manager" # "manager"
[1] "node"[1] # lid 0 lmc 0 "node" lid 0 4xHDR

caguid=0x20
Ca 1 "node" # "node"
[1] "manager"[1] # lid 0 lmc 0 "manager" lid 0 4xHDR
"""
PARTITIONS = """Default=0x7fff,ipoib: ALL=limited, SELF=full;
# tenants
a=0x0010,defmember=full:
    0x0000000000000011,
    0x0000000000000021;
b=0x8020,ipoib,mtu=5:
    mgid=ff12:401b::1,sl=1
    0x21=limited, ALL_SWITCHES=full;
c=0x30: ALL_CAS=full, 0x11=limited;
"""


def test_opensm_never_fails_open_on_a_partition_file_that_we_accept(simulate, tmp_path):
    simulator, file, log = simulate(TOPOLOGY), tmp_path / "partitions.conf", tmp_path / "opensm.log"
    file.write_text(PARTITIONS)
    manager = simulator.start_manager("manager", {"sweep_interval": 0}, tmp_path)
    wait_for("the subnet", lambda: log.exists() and b"SUBNET UP" in log.read_bytes())

    def rejects(text):
        offset = log.stat().st_size
        file.write_bytes(text.encode())
        manager.send_signal(signal.SIGHUP)
        wait_for("a sweep", lambda: b"SUBNET UP" in log.read_bytes()[offset:])
        return b"Partition configuration in error" in log.read_bytes()[offset:]

    def keys():
        table = simulator.run("manager", ["smpquery", "-D", "pkeys", "0,1", "1"]).stdout
        return {int(key, 16) for key in re.findall(r"0x[0-9a-f]{4}\b", table)} - {0, 0x8000}

    accepted, refused = 0, {}
    for text in damaged(PARTITIONS, 250):
        try:
            found = tables(parse_rules(text))
        except PartitionError as error:
            refused[text] = str(error)
            continue
        accepted += 1
        # A running manager gives a partition that has no key the one that it had under that name.
        assert not rejects("Default=0x7fff: ALL=full;\n")

        assert not rejects(text), repr(text)
        own = {pkey: table.membership(0x21) for pkey, table in found.items()}
        assert keys() == {pkey | (0x8000 if how == FULL else 0) for pkey, how in own.items() if how}, repr(text)
    assert min(accepted, len(refused)) > 40
    # Where OpenSM misreads a line, it may by chance find nothing wrong with what it takes the line for.
    assert {text: why for text, why in refused.items() if "misreads" not in why and not rejects(text)} == {}


def test_opensm_takes_damaged_options_as_we_do(tmp_path):
    require_level("full")
    text = json.loads(RECORDING.read_text())["sm1"]["files"]["/etc/opensm/opensm.conf"] + "\n"
    given, written = tmp_path / "given.conf", tmp_path / "written.conf"
    names = parse_options(text).keys()
    for each in damaged(text, 150):
        given.write_bytes(each.encode())
        # With -c it only writes out what it has read, and opens no port.
        assert run([*root_tree().command("opensm"), "-F", str(given), "-c", str(written)], timeout_s=60).status == 0
        ours, theirs = ({**DEFAULTS, **parse_options(found)} for found in (each, written.read_bytes().decode()))
        assert {name: ours[name] for name in names} == {name: theirs[name] for name in names}, repr(each)
