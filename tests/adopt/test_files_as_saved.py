"""Sheets and captures as people save them read like clean ones, and damaged ones never give a smaller fabric."""

import io
import random
import re

import numpy as np
import openpyxl
import pytest

from fabricops.adopt.inputs import read_inputs
from fabricops.crosschecks.lldp import parse_lldpctl
from fabricops.infiniband.opensm import inspection as manager_inspection
from fabricops.infiniband.subnet.captures import parse_capture, parse_name_map
from fabricops.infiniband.subnet.forwarding import parse_tables, routes_of
from fabricops.infiniband.subnet.naming import NamedSubnet
from fabricops.intent.cable_sheet import parse_cable_sheet
from fabricops.model.errors import InputError
from fabricops.model.evidence import Unreadable
from fabricops.workflows.inspecting import inspect_file
from tests.support.captures import capture, fat_tree, pairs, sheet
from tests.support.sites import REPOSITORY

SAMPLES = REPOSITORY / "tests/adopt/samples"
TREE = fat_tree(pods=1, nodes=2, rails=2, spines=2, links=1)
CAPTURES = (
    "ibnetdiscover.txt",
    "ibnetdiscover-ports.txt",
    "iblinkinfo.txt",
    "iblinkinfo-line.txt",
    "opensm-subnet.lst",
)
TABLES = ("dump_fts.txt", "opensm-lfts.dump", "opensm.fdbs")


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("guid 0x0002c90300000001\nqos TRUE\n", "options"),
        ("# ours\nrouting_engine ftree\nvendor_thing 3\n", "options"),
        ("guid 0x1\nqos TRUE\nvendor_thing 3\n", "options"),
        ("routing_engine ar_updn\nar_sl_mask 0xffff\nsharp_enabled 2\nvirt_enabled 2\n", "options"),
        ("storage, ipoib : ALL=full;\n", "partitions"),
        ("my storage=0x10 :\n  0x0002c90300000001, SELF=full;\n", "partitions"),
        ("storage=32769, ipoib : ALL=full ;\n", "partitions"),
        ("Default=0x7fff :\n  ALL=full ;\n", "partitions"),
        ("qos profile roce\n   priority-flow-control on\n   trust dscp\n", None),
    ],
)
def test_import_and_inspect_agree_on_what_is_a_file_of_opensm(tmp_path, text, kind):
    path = tmp_path / "saved"
    path.write_text(text)
    if kind:
        assert getattr(read_inputs([path]), kind) == text
        assert inspect_file(path).kind.startswith("opensm")
    else:
        assert manager_inspection.inspect_text(text) is None
        assert list(read_inputs([path]).configurations) == [str(path)]


def port(end):
    device, _, name = end.partition(":")
    return device, f"Port {name}" if name.isdecimal() else f"{device} {name}"


SHEETS = {
    "ours": sheet(TREE),
    "ndt": "#StartDevice,StartPort,EndDevice,EndPort,LinkType\n"
    + "".join(",".join((*port(a), *port(b), " Data\n")) for a, b in TREE),
    "p2p": "A-Rack,A-Node Name,A-Port,Z-Rack,Z-Node Name,Z-Port\n"
    + "".join(f"R1,{a},R2,{b}\n".replace(":", ",") for a, b in TREE),
}
ANY_TEXT = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "empty rows": lambda text: text.replace("\n", "\n\n").encode(),
    "no last newline": lambda text: text.rstrip("\n").encode(),
    "prompts": lambda text: f"Last login: Mon Jan  5\n[root@sm1 ~]# cat saved\n{text}[root@sm1 ~]# ".encode(),
    "colours": lambda text: text.replace("gpu001", "\x1b[32mgpu001\x1b[0m").encode(),
    "no-break spaces": lambda text: text.replace(" lids ", "\u00a0lids ").encode(),
    "spaces for tabs": lambda text: text.expandtabs().encode(),
}


def workbook(text):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me first"])
    cables = book.create_sheet("Cables")
    for line in ("Hall 2", "", *text.splitlines()):
        cables.append([int(cell) if cell.isdecimal() else cell for cell in line.split(",")])
    book.save(saved)
    return saved.getvalue()


SHEETS_ONLY = {
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "tabs": lambda text: text.replace(",", "\t").encode(),
    "upper case": lambda text: text.upper().encode(),
    "title rows": lambda text: f"Cabling, hall 2,,\n,,,\n{text},,,\n".encode(),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text).encode(),
    "workbook": workbook,
}


def read(tmp_path, data):
    (tmp_path / "saved").write_bytes(data)
    inputs = read_inputs([tmp_path / "saved"], {name for cable in TREE for end in cable for name in end.split(":")})
    return pairs(inputs.cables or NamedSubnet(*(each.discovery for each in inputs.captures.values())).links)


@pytest.mark.parametrize("form", SHEETS)
@pytest.mark.parametrize("way", ANY_TEXT | SHEETS_ONLY)
def test_a_sheet_reads_the_same(tmp_path, form, way):
    assert read(tmp_path, (ANY_TEXT | SHEETS_ONLY)[way](SHEETS[form])) == pairs(TREE)


@pytest.mark.parametrize("name", CAPTURES)
@pytest.mark.parametrize("way", ANY_TEXT)
def test_a_capture_reads_the_same(tmp_path, name, way):
    assert read(tmp_path, ANY_TEXT[way]((SAMPLES / name).read_text())) == pairs(TREE)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("way", ANY_TEXT)
def test_tables_read_the_same(name, way):
    clean, saved = (
        parse_tables((SAMPLES / name).read_bytes()),
        parse_tables(ANY_TEXT[way]((SAMPLES / name).read_text())),
    )
    assert len(saved.ports) == 4
    assert all(np.array_equal(saved.ports[guid], table) for guid, table in clean.ports.items())


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a_device,a_port,b_device,b_port,Destination Port\nx,1,y,2,3\n", "b_port is ambiguous"),
        (b"a_device,a_port,b_device\nx,1,y\n", "lacks the column b_port"),
        (b"a_device,a_port,b_device,b_port\nx,1,y,1\nx,2,y", "cut short"),
        (b"a_device,a_port,b_device,b_port\nx,1,y,1\nx,2,y,\nx,3,y,3\n", "saved:3: this row has no b_port"),
        (b"a_device,a_port,b_device,b_port\nx,1,y,1\nx,1,y,2\n", "x:1 is used twice"),
        (workbook(SHEETS["ours"])[:900], "cut short"),
        (capture(TREE).encode()[:1500], "cut short"),
        (b"", "is empty"),
    ],
    ids=range(8),
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, data)


def damaged(text, seed):
    """The kind of damage, and the text with it."""
    chance, lines = random.Random(seed), text.splitlines(keepends=True)
    kind = chance.choice(["cut", "dropped", "reordered", "garbled"])
    at = chance.randrange(len(lines))
    if kind == "cut":
        return kind, text[: chance.randrange(len(text))]
    if kind == "dropped":
        return kind, "".join(lines[:at] + lines[at + 1 :])
    if kind == "reordered":
        lines.insert(chance.randrange(len(lines)), lines.pop(at))
        return kind, "".join(lines)
    letters = list(text)
    for _ in range(chance.randint(1, 5)):
        letters[chance.randrange(len(letters))] = chance.choice('0 9fx"[]{}():,;#\n\0é²')
    return kind, "".join(letters)


@pytest.mark.parametrize("name", CAPTURES)
def test_a_damaged_capture_is_refused_or_has_every_cable(name):
    text = (SAMPLES / name).read_text()
    for seed in range(400):
        kind, broken = damaged(text, seed)
        try:
            found = pairs(NamedSubnet(parse_capture(broken)).links)
        except Unreadable:
            continue
        assert (len(found) == len(TREE)) if kind == "garbled" else (found == pairs(TREE)), (kind, seed)


@pytest.mark.parametrize("name", TABLES)
def test_damaged_tables_are_refused_or_never_pass_for_sound_ones(name):
    text, subnet = (SAMPLES / name).read_text(), NamedSubnet(parse_capture((SAMPLES / CAPTURES[0]).read_text()))
    sound = routes_of(subnet, parse_tables(text.encode())).analyse()
    assert (sound.pairs, sound.unreachable_pairs) == (12, 0)
    for seed in range(300):
        kind, broken = damaged(text, seed)
        try:
            found = routes_of(subnet, parse_tables(broken.encode())).analyse()
        except Unreadable:
            continue
        assert found.pairs == 12
        assert found == sound or kind == "garbled" or (kind != "cut" and found.unreachable_pairs), (kind, seed)


@pytest.mark.parametrize("form", SHEETS)
def test_a_damaged_sheet_is_refused_or_gives_no_other_cable(form):
    for seed in range(300):
        kind, broken = damaged(SHEETS[form], seed)
        try:
            found = pairs(row.cable for row in parse_cable_sheet(broken.encode(), "sheet"))
        except InputError:
            continue
        # A sheet has no end mark, so a cut between two rows, or inside the last cell, cannot be told.
        if kind == "reordered":
            assert found == pairs(TREE), seed
        elif kind != "garbled":
            assert len(found - pairs(TREE)) <= (kind == "cut"), seed


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_name_map, '# names\n0x0002c90200000001 "leaf01"\n0x0002c90200000002 "leaf02"  # top\n'),
        (
            parse_lldpctl,
            '{"lldp":\n{"interface":\n{"eth0":\n{"chassis": {"leaf1": {}},\n"port": {"id": {"value": "swp1"}}}}}}',
        ),
    ],
)
def test_small_parsers_refuse_or_invent_nothing(parse, text):
    whole = parse(text)
    for seed in range(300):
        kind, broken = damaged(text, seed)
        try:
            found = parse(broken)
        except Unreadable:
            continue
        assert kind == "garbled" or found.items() <= whole.items(), (kind, seed)
