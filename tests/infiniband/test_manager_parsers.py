"""The parsers of OpenSM's files and of the diagnostic tools: on real captures, and on damaged ones."""

import json
import random
import re
from contextlib import suppress

import pytest

from fabricops.infiniband.opensm import opensm_conf
from fabricops.infiniband.opensm.inspection import inspect_text
from fabricops.infiniband.opensm.partitions_conf import PartitionError, Rule, format_rules, merged, parse_rules, tables
from fabricops.infiniband.subnet.sources import diags as diagnostics
from fabricops.model.errors import InputError
from fabricops.model.evidence import Output, Unreadable
from fabricops.workflows.inspecting import inspect_file
from tests.support.subnet import RECORDING, damaged

SECRET = "0x5ec2e7a1b2c3d401"


def recorded(pattern):
    commands = json.loads(RECORDING.read_text())["sm1"]["commands"]
    return next(output[1] for command, output in commands.items() if re.search(pattern, command))


def test_the_table_of_defaults_is_what_opensm_writes(corpus):
    written = opensm_conf.parse_options((corpus / "infiniband/opensm/upstream-3.3.23-defaults.conf").read_text())
    assert len(written) > 130
    assert {name: value for name, value in written.items() if not opensm_conf.is_default(name, value)} == {}


@pytest.mark.parametrize(
    ("name", "kind", "summary"),
    [
        ("opensm/scinet-2010-opensm.conf", "opensm-options", {"priority": 15, "routing": ["minhop"], "qos": False}),
        ("opensm/upstream-3.3.23-defaults.conf", "opensm-options", {"priority": 0, "unknown_options": []}),
        (
            "opensm/partitions-five-pkeys.conf",
            "opensm-partitions",
            {"pkeys": ["0x7fff", "0x0001", "0x0002", "0x0003", "0x1000"]},
        ),
        ("sminfo/master.txt", "sminfo", {"guid": "0x248a0703000011ef", "priority": 0, "state": "master"}),
        ("sminfo/no-subnet-manager.txt", "sminfo", {"state": "no answer"}),
        ("ibqueryerrors/two-hosts-errors.txt", "ibqueryerrors", {"ports_with_counts": 2}),
        ("simulated/ibqueryerrors-clean.txt", "ibqueryerrors", {"ports_with_counts": 0}),
    ],
)
def test_real_captures(corpus, name, kind, summary):
    found = inspect_text((corpus / "infiniband" / name).read_text())
    assert found.kind == kind
    assert summary.items() <= found.summary.items()


def test_real_counters(corpus):
    folder = corpus / "infiniband/ibqueryerrors"
    counters = diagnostics.parse_counters(Output(1, (folder / "two-hosts-errors.txt").read_text(), ""))
    assert counters.ports[0x248A0703000011EF, 1] == {"PortXmitDiscards": 11, "PortXmitWait": 65571}
    with pytest.raises(Unreadable, match="No SM/SA found"):
        diagnostics.parse_counters(Output(0, (folder / "no-subnet-manager.txt").read_text(), ""))


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"Default=0x7fff: ALL=limited;\na=0x10: 0x21\nb=0x20: 0x31;\n", "line 3"),
        (b"Default=0x7fff: ALL=limited;\r\n", "carriage return"),
        (b"\xef\xbb\xbf# saved with a byte order mark\nDefault=0x7fff: ALL=limited;\n", "line 1"),
    ],
)
def test_inspect_names_the_line_that_opensm_would_reject(tmp_path, data, said):
    (tmp_path / "partitions.conf").write_bytes(data)
    with pytest.raises(InputError, match=said):
        inspect_file(tmp_path / "partitions.conf")


def test_a_capture_from_a_terminal_is_read():
    pasted = COUNTERS.replace("\n", " \n").replace("## Summary", "\x1b[1m##\xa0Summary")
    assert inspect_text(pasted).summary == {"ports_with_counts": 2}


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("qos true", {"qos": "FALSE"}),
        ("sm_priority 0xe  # master", {"sm_priority": "14"}),
        ("sm_priority 99", {"sm_priority": "0"}),
        ("sm_priority 010", {"sm_priority": "8"}),
        ("sm_priority 3\nsm_priority high", {"sm_priority": "3"}),
        ('routing_engine "ftree, updn"\r', {"routing_engine": "ftree,updn"}),
    ],
)
def test_options_mean_what_opensm_takes_them_to(line, options):
    assert opensm_conf.parse_options(line + "\n") == options


def test_setting_options_keeps_every_other_line():
    text = "# ours\nsm_priority 0xe\nlmc 1\nvendor_thing 7\nlmc 2\n"
    changed = opensm_conf.with_options(text, {"sm_priority": "14", "lmc": "0", "qos": "TRUE"})
    assert changed == "# ours\nsm_priority 0xe\nlmc 0\nvendor_thing 7\nqos TRUE\n"


@pytest.mark.parametrize(
    "line",
    [
        *("sm_key {}", "  m_key\t{} # new", "#sa_key {}", "sm_key={}", "sm_key{}", "{}", "smkey {}", "SM_KEY '{}'"),
        *("vs_key {}", "key_mgr_seed {}", "qos TRUE # sm_key {}", "\ufeffsm_key {}", "qos TRUE\rsm_key {}"),
        "qos TRUE sm_key {}",
    ],
)
def test_a_key_is_hidden_however_it_was_typed(line):
    assert SECRET[2:] not in opensm_conf.without_secrets(f"lmc 1\n{line.format(SECRET)}\n")


def test_a_key_on_the_command_line_is_not_kept():
    found = opensm_conf.parse_arguments(["-B", "-g2c9", "--smkey", SECRET, f"-k{SECRET}", "--priority=3"])
    assert found == ({"guid": "0x00000000000002c9", "sm_priority": "3"}, ["--smkey", "-k"])


def test_damaged_options_never_crash_and_can_still_be_set():
    text = json.loads(RECORDING.read_text())["sm1"]["files"]["/etc/opensm/opensm.conf"]
    for each in damaged(text, 300):
        before = opensm_conf.parse_options(each)
        assert opensm_conf.parse_options(opensm_conf.with_options(each, {"lmc": "2"})) == {**before, "lmc": "2"}
        opensm_conf.without_secrets(each)


def random_rule(chance, pkey):
    members = [(chance.choice(["ALL", "SELF", chance.getrandbits(64) | 1]), chance.choice(["full", "limited"]))]
    members += [(guid, "full") for guid in range(1, chance.choice([1, 3, 400]))]
    flags = chance.sample([("ipoib", 1), ("indx0", 1), ("mtu", 5), ("sl", 2), ("Q_Key", 0x1B)], chance.randrange(4))
    return Rule(
        f"team-{pkey}", pkey, flags, ["ff12:401b::1,sl=1"] * chance.randrange(2), members[chance.randrange(2) :]
    )


def test_written_rules_are_read_back_unchanged():
    chance = random.Random(1)
    for _ in range(100):
        rules = [random_rule(chance, pkey) for pkey in chance.sample(range(1, 0x8000), chance.randrange(1, 5))]
        assert parse_rules(format_rules(rules)) == rules


def test_damaged_partitions_are_read_or_rejected_by_line():
    text, rejected = json.loads(RECORDING.read_text())["sm1"]["files"]["/etc/opensm/partitions.conf"], []
    for each in damaged(text, 600):
        try:
            assert 0x7FFF in tables(parse_rules(each))
        except PartitionError as error:
            rejected.append(str(error))
    assert 100 < len(rejected) < 500
    assert all(re.match(r"line \d+: |it has no rule", why) for why in rejected)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a=0x10 0x21;",
        "a=0x10: gpu001;",
        "a=0x10: 0x21;\r\n",
        "a=0x10:\n mgid=ff12:401b,sl=1\n 0x21;",
        "a=ten: ALL;",
        "a=0x10:\n mgid\n 0x21;",
    ],
)
def test_what_would_open_the_fabric_is_rejected(text):
    with pytest.raises(PartitionError):
        parse_rules(text)


def test_rules_add_up_as_in_opensm():
    found = tables(parse_rules("a=0x8010,defmember=full: 0x21, 0x31=fulll;\nb=0x10: 0x41=both, 0x51;\n"))
    assert found[0x10].listed == {0x21: "full", 0x31: "limited", 0x41: "full", 0x51: "limited"}
    assert (found[0x7FFF].hosts, found[0x7FFF].manager) == ("limited", "full")


def test_merging_keeps_the_rules_of_other_keys():
    present, wanted = parse_rules("a=0x10: 0x21;\nb=0x20: 0x31;\nc=0x30: 0x41;\n"), parse_rules("new=0x10: 0x22;\n")
    assert [rule.name for rule in merged(present, wanted, [0x30])] == ["new", "b"]


COUNTERS = """Errors for 0x2c9 "leaf"
   GUID 0x2c9 port ALL: [SymbolErrorCounter == 12] [PortXmitWait == 70]
   GUID 0x2c9 port 3: [SymbolErrorCounter == 12] [PortXmitWait == 30]
   GUID 0x2c9 port 7: [PortXmitWait == 40]

## Summary: 1 nodes checked, 1 bad nodes found
##          41 ports checked, 2 ports have errors beyond threshold
"""
PARSERS = {
    " pkeys 0,1,1 ": diagnostics.parse_pkeys,
    " sl2vl 0,1,1 ": diagnostics.parse_sl2vl,
    " vlarb 0,1 1": diagnostics.parse_vlarb,
    "^saquery .* SMIR": diagnostics.parse_manager_lids,
    "^sminfo .* -D 0$": lambda text: vars(diagnostics.parse_sminfo(Output(0, text, ""))),
    "counters": lambda text: diagnostics.parse_counters(Output(1, text, "")).ports,
}


@pytest.mark.parametrize("command", PARSERS)
def test_damaged_diagnostics_are_read_or_refused(command):
    parse, text = PARSERS[command], COUNTERS if command == "counters" else recorded(command)
    whole = parse(text)
    with pytest.raises(Unreadable):
        parse("")
    for each in damaged(text, 300):
        with suppress(Unreadable):
            assert type(parse(each)) is type(whole)
    # A list of managers has no end mark. Of any other output, a part is the whole answer or none.
    for length in range(len(text)) if "saquery" not in command else ():
        with suppress(Unreadable):
            assert parse(text[:length]) == whole
