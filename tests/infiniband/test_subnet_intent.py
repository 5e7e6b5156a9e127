"""The cross-layer rules of managers, partitions and traffic classes, and what is rendered from them."""

import pytest

from fabricops.infiniband.opensm import rendering
from fabricops.infiniband.opensm.opensm_conf import parse_options
from fabricops.infiniband.opensm.partitions_conf import parse_rules, tables
from fabricops.intent.site import load_site
from fabricops.model.errors import InputError, IntentError
from tests.support.sites import copy_example

ROUTING, OPTION, TEAM_B = "routing: [ftree, updn]", "options: {", 'full: "gpu[003-004]"'
ENDS = [f"gpu00{node}:rail{rail}" for node in range(1, 5) for rail in range(2)] + ["sm1:ib0", "sm2:ib0"]
GUIDS = {name: 0x100 + at for at, name in enumerate([*ENDS, "spine01", "spine02"])}


def site(folder, *replacements, without=None):
    lines = "".join(f'  "{name}": "{guid:#018x}"\n' for name, guid in GUIDS.items() if name != without)
    (copy_example("infiniband", folder, *replacements) / "intent/identities.yml").write_text(
        f"version: 1\nidentities:\n{lines}"
    )
    return load_site(folder)


@pytest.mark.parametrize(
    ("old", "new", "key", "said"),
    [
        ("priority: 13", "priority: 14", "hosts.sm2.priority", "equals that of sm1"),
        ("sm2: {nic: ib0", "sm2: {nic: ib1", "hosts.sm2.nic", "ib0"),
        ("sm2: {nic", "sm3: {nic", "hosts.sm3", "sm3"),
        (ROUTING, "routing: [ar_updn]", "routing[0]", "build: nvidia"),
        (ROUTING, "routing: [fttree]", "routing[0]", "'ftree'"),
        (ROUTING, "routing: [no_fallback]", "routing[0]", "no engine"),
        (ROUTING, "roots: spine01", "roots", "add `routing`"),
        (ROUTING, f"{ROUTING}\n      roots: spine03", "roots", "spine03"),
        (OPTION, "options: {sweep_intervall: 5, ", "options.sweep_intervall", "'sweep_interval'"),
        (OPTION, "options: {virt_enabled: 2, ", "options.virt_enabled", "no option of upstream"),
        (OPTION, "options: {sm_key: 7, ", "options.sm_key", "vault"),
        (OPTION, "options: {guid: 7, ", "options.guid", "cannot be set here"),
        (OPTION, "options: {lmc: 9, ", "options.lmc", "from 0 to 7"),
        (OPTION, "options: {connect_roots: maybe, ", "options.connect_roots", "true or false"),
        (OPTION, 'options: {log_prefix: "a\\nlmc 3", ', "options.log_prefix", "one line"),
        (OPTION, 'options: {qos_ca_sl2vl: "0,0", ', "options.qos_ca_sl2vl", "traffic_classes"),
        (OPTION, "options: {log_flags: 1, ", "options.log_flags", "0x03"),
        (OPTION, "options: {max_op_vls: 1, ", "storage.vl", "max_op_vls"),
        ('"0x0020"', '"0x8010"', "team-b.pkey", "also the P_Key of team-a"),
        ('"0x0020"', '"0x7fff"', "team-b.pkey", "also the P_Key of default"),
        ('"0x0020"', '"0x8000"', "team-b.pkey", "no key"),
        ('pkey: "0x0020", ', "", "team-b", "pkey"),
        (TEAM_B, 'full: "gpu[003-005]"', "team-b.full", "gpu005"),
        (TEAM_B, 'full: "gpu003:rail7"', "team-b.full", "no NIC rail7"),
        (TEAM_B, f"{TEAM_B}, limited: gpu004", "team-b.limited", "gpu004 is under `full` too"),
        (TEAM_B, f'{TEAM_B}, guids: {{"0x0000000000000100": full}}', "team-b.guids", "gpu001:rail0"),
        ("ipoib: true}", 'index0: true}\n      c: {pkey: "0x3", full: gpu002, index0: true}', "c.index0", "one slot 0"),
        ("ipoib: true", 'multicast_groups: ["ff12:401b,sl=1"]', "team-a.multicast_groups[0]", "MGID"),
        ("sl: 1, vl: 1", "sl: 0, vl: 1", "storage.sl", "training"),
        ("sl: 1, vl: 1", "sl: 1, vl: 0", "storage.weight", "one weight"),
    ],
)
def test_what_would_hurt_live_is_refused_offline(tmp_path, old, new, key, said):
    with pytest.raises(IntentError) as caught:
        site(tmp_path, (old, new))
    [problem] = caught.value.problems
    assert problem.key.endswith(key)
    assert said in str(caught.value)


def test_the_rendered_files_mean_what_intent_says(tmp_path):
    files = rendering.files(site(tmp_path, (ROUTING, f'{ROUTING}\n      roots: "spine[01-02]"')))
    master, standby = (parse_options(files[f"opensm/{host}/opensm.conf"]) for host in ("sm1", "sm2"))
    assert {name for name in master if master[name] != standby[name]} == {"guid", "sm_priority"}
    assert (int(master["guid"], 16), master["sm_priority"], master["qos"]) == (GUIDS["sm1:ib0"], "14", "TRUE")
    assert (master["qos_sl2vl"], master["qos_vlarb_low"]) == ("0,1" + ",0" * 14, "0:192,1:64")
    assert files["opensm/sm1/root-guids.conf"] == "0x000000000000010a\n0x000000000000010b\n"
    assert files["opensm/sm1/partitions.conf"] == files["opensm/sm2/partitions.conf"]
    found = tables(parse_rules(files["opensm/sm1/partitions.conf"]))
    assert (found[0x10].listed, found[0x10].flags) == (dict.fromkeys(range(0x100, 0x104), "full"), {"ipoib": 1})
    assert (found[0x7FFF].hosts, found[0x7FFF].membership(GUIDS["sm2:ib0"])) == ("limited", "full")


def test_nvidia_s_build_takes_its_own_engines_and_options(tmp_path):
    edits = (ROUTING, "build: nvidia\n      routing: [ar_updn]"), (OPTION, "options: {virt_enabled: 2, ")
    given = rendering.variables(site(tmp_path, *edits))["sm2"]
    [instance] = given["opensm_instances"]
    assert (given["opensm_build"], instance["standby"]) == ("nvidia", True)
    assert {"routing_engine": "ar_updn", "virt_enabled": "2"}.items() <= instance["options"].items()


def test_a_key_is_rendered_as_the_name_of_its_variable(tmp_path):
    keyed = site(tmp_path, (ROUTING, f"{ROUTING}\n      keys: {{m_key: vault_m}}"))
    assert "m_key <the value of vault_m>\n" in rendering.files(keyed)["opensm/sm1/opensm.conf"]
    [instance] = rendering.variables(keyed)["sm1"]["opensm_instances"]
    assert (instance["key_variables"], instance["options"]["m_key_protection_level"]) == ({"m_key": "vault_m"}, "1")


def test_a_member_without_a_guid_is_never_left_out_in_silence(tmp_path):
    with pytest.raises(InputError, match="team-b cannot be rendered, because no GUID is known for gpu004"):
        rendering.files(site(tmp_path, without="gpu004:rail1"))
