"""opensm.conf as OpenSM reads it: its options, their defaults, and which of them a reload applies.

The opensm role runs this module on the managers too, so it imports the standard library alone.
"""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

UNSET = "(null)"
HIDDEN = "<hidden>"
KEYS = ("m_key", "sm_key", "sa_key")
# The role chooses these by platform, and the reading follows wherever they point.
PATHS = ("partition_config_file", "root_guid_file", "log_file", "dump_files_dir")
UPSTREAM_ENGINES = ("minhop", "updn", "dnup", "file", "ftree", "lash", "dor", "torus-2QoS", "nue", "dfsssp", "sssp")
QOS_PREFIXES = ("qos", "qos_ca", "qos_sw0", "qos_swe", "qos_rtr")

_BOOLEAN, _TEXT = 0, -1
# Upstream's options by kind (a number's is its width in bits), as `name=default`. `!` marks one that needs a restart.
_TABLE = {
    _BOOLEAN: """!lmc_esp0 !single_thread !avoid_throttled_links !use_ucast_cache !allow_both_pkeys !daemon
        !guid_routing_order_no_scatter !perfmgr !perfmgr_redir=TRUE !perfmgr_ignore_cas !perfmgr_rm_nodes=TRUE
        !perfmgr_log_errors=TRUE !perfmgr_query_cpi=TRUE !perfmgr_xmit_wait_log !nue_include_switches
        m_key_lookup=TRUE reassign_lids ignore_other_sm disable_multicast use_mfttop=TRUE force_heavy_sweep
        port_profile_switch_nodes sweep_on_trap=TRUE connect_roots force_log_flush accum_log_file=TRUE
        no_partition_enforcement keep_pkey_indexes=TRUE qos suppress_sl2vl_mad_status_errors port_shifting sa_db_dump
        do_mesh_analysis exit_on_fatal=TRUE honor_guid2lid_file sm_inactive babbling_port_policy
        drop_event_subscriptions ipoib_mcgroup_creation_validation=TRUE mcgroup_join_validation=TRUE
        use_original_extended_sa_rates_only use_optimized_slvl fsync_high_avail_files=TRUE congestion_control
        enable_quirks no_clients_rereg consolidate_ipv6_snm_req quasi_ftree_indexing""",
    _TEXT: """!console=off !port_prof_ignore_file !hop_weights_file !dimn_ports_file !port_search_ordering_file
        !routing_engine !log_file=/var/log/opensm.log !partition_config_file=/etc/opensm/partitions.conf
        !qos_policy_file=/etc/opensm/qos-policy.conf !dump_files_dir=/var/log/ !lid_matrix_dump_file !lfts_file
        !root_guid_file !cn_guid_file !io_guid_file !ids_guid_file !guid_routing_order_file !sa_db_file
        !event_db_dump_file !event_plugin_name !event_plugin_options !node_name_map_name
        !prefix_routes_file=/etc/opensm/prefix-routes.conf !per_module_logging_file=/etc/opensm/per-module-logging.conf
        part_enforce=both torus_config=/etc/opensm/torus-2QoS.conf log_prefix cc_cct
        cc_sw_cong_setting_credit_starvation_return_delay=0:0 cc_ca_cong_setting_ccti_increase=0~0
        cc_ca_cong_setting_ccti_min=0~0 cc_ca_cong_setting_ccti_timer=0~0 cc_ca_cong_setting_trigger_threshold=0~0 """
    + " ".join(f"{qos}_vlarb_high {qos}_vlarb_low {qos}_sl2vl {qos}_high_limit=-1" for qos in QOS_PREFIXES),
    8: """!lmc m_key_protection_level sm_priority max_op_vls=5 force_link_speed=15 force_link_speed_ext=31
        force_link_width=255 fdr10=1 subnet_timeout=18 packet_life_time=18 vl_stall_count=7 leaf_vl_stall_count=7
        head_of_queue_lifetime=18 leaf_head_of_queue_lifetime=16 local_phy_errors_threshold=8
        overrun_errors_threshold=8 log_flags=3 sm_assigned_guid cc_sw_cong_setting_threshold
        cc_sw_cong_setting_packet_size cc_sw_cong_setting_credit_starvation_threshold lash_start_vl sm_sl
        nue_max_num_vls=1""",
    16: """!console_port=10000 !max_reverse_hops !perfmgr_sweep_time_s=180 m_key_lease_period
        cc_sw_cong_setting_marking_rate cc_ca_cong_setting_port_control cc_ca_cong_setting_control_map""",
    32: """!transaction_timeout=200 !transaction_retries=3 !long_transaction_timeout=500
        !perfmgr_max_outstanding_queries=500 !perfmgr_xmit_wait_threshold=65535 !cc_max_outstanding_mads=500
        cc_sw_cong_setting_control_map sweep_interval=10 max_wire_smps=4 max_wire_smps2=4 max_smps_timeout=600000
        max_msg_fifo_timeout=10000 sminfo_polling_timeout=10000 polling_retry_number=4 log_max_size scatter_ports """
    + " ".join(f"{qos}_max_vls" for qos in QOS_PREFIXES),
    64: "!guid !subnet_prefix=0xfe80000000000000 !cc_key m_key sm_key=0x0000000000000001 sa_key=0x0000000000000001",
    256: "cc_sw_cong_setting_victim_mask cc_sw_cong_setting_credit_mask",
}
_ENTRIES = [(kind, entry) for kind, entries in _TABLE.items() for entry in entries.split()]
_KINDS = {entry.lstrip("!").partition("=")[0]: kind for kind, entry in _ENTRIES}
_RELOADED = {entry.partition("=")[0] for _, entry in _ENTRIES if not entry.startswith("!")}
_BLANK = {_BOOLEAN: "FALSE", _TEXT: UNSET, 64: f"{0:#018x}"}
DEFAULTS = {
    entry.lstrip("!").partition("=")[0]: entry.partition("=")[2].replace("~", " ") or _BLANK.get(kind, "0")
    for kind, entry in _ENTRIES
}
_HIGHEST = {"sm_priority": 15, "lmc": 7, "fdr10": 2, "m_key_protection_level": 3}
_WORDS = {"part_enforce": ("both", "in", "out", "off"), "console": ("off", "local", "loopback", "socket")}
# A key's line that has run into the one before it; and the value of an option whose name may be a key's, mistyped.
_RUN_ON = r"(?i)_(?:key|seed)[\s=]+\S"
_LIKE_A_KEY = rf"{_RUN_ON}|0x[0-9a-f]{{5}}|[0-9]{{10}}"
# Flags that stand for an option. Those that are not here take no part in a comparison.
_FLAGS = {
    "-F --config": "config",
    "-g --guid": "guid",
    "-p --priority": "sm_priority",
    "-R --routing_engine": "routing_engine",
    "-l --lmc": "lmc",
    "-f --log_file": "log_file",
    "-P --Pconfig": "partition_config_file",
    "-a --root_guid_file": "root_guid_file",
    "-s --sweep": "sweep_interval",
    "-J --pidfile": "pidfile",
    "--subnet_prefix": "subnet_prefix",
}


def number(text: str) -> int | None:
    """A number as C reads it: `0x10` is 16, and so is `020`."""
    match = re.fullmatch(r"\+?(?:0[xX]([0-9a-fA-F]{1,64})|(0[0-7]{0,86})|([1-9][0-9]{0,77}))", text)
    return int(match[match.lastindex or 0], (16, 8, 10)[(match.lastindex or 1) - 1]) if match else None


def build_of(version: str) -> str:
    """Upstream's releases are numbered 3.x, and NVIDIA's from 4 on. Only the older of those have MLNX in them."""
    return "nvidia" if "MLNX" in version or re.match(r"(?:[0-9]+:)?(?:[4-9]|[1-9][0-9])\.", version) else "upstream"


def needs_restart(name: str) -> bool:
    """An option that upstream lacks is taken to need one."""
    return name not in _RELOADED


def is_default(name: str, value: str) -> bool:
    """The RHEL family's build keeps its files in /etc/rdma."""
    return value.replace("/etc/rdma/", "/etc/opensm/") == DEFAULTS.get(name)


def is_secret(name: str) -> bool:
    return name.lower().endswith(("_key", "_seed"))


def canonical(name: str, value: str) -> str | None:
    """A value in the one form that equal meanings share; None for one that OpenSM passes over."""
    kind = _KINDS.get(name, _TEXT)
    if kind == _BOOLEAN:
        return "TRUE" if value == "TRUE" else "FALSE"
    if value == HIDDEN:
        return value
    if name.endswith("_high_limit") and name in _KINDS:  # whatever number it starts with
        sign, digits = re.findall(r"\A([+-]?)(0[xX][0-9a-fA-F]{1,8}|0[0-7]{0,9}|[0-9]{0,9})", value)[0]
        return str((number(digits) or 0) * (-1 if sign == "-" else 1))
    if kind == _TEXT:
        if name == "routing_engine" or name.endswith(("_sl2vl", "_vlarb_high", "_vlarb_low")):
            return ",".join(value.replace(",", " ").split()) or UNSET
        return value
    found = number(value)
    if found is None or found >> kind:
        return None
    if found > _HIGHEST.get(name, found):
        return DEFAULTS[name]
    return f"{found:#018x}" if kind == 64 else str(found)


def objection(name: str, value: str) -> str | None:
    """What a value would have to be for OpenSM to take it as written; None when it is."""
    kind = _KINDS.get(name, _TEXT)
    if not re.fullmatch(r"[ -~]{1,900}", value) or "#" in value or value != value.strip(" \"'"):
        return "one line of plain text, without # or quotes around it"
    if kind == _BOOLEAN:
        return None if value in ("TRUE", "FALSE") else "true or false"
    if name.endswith("_high_limit") and value != "-1" and number(value) not in range(256):
        return "a number from 0 to 255"
    if name in _WORDS and value not in _WORDS[name]:
        return "one of " + ", ".join(_WORDS[name])
    found, highest = number(value), _HIGHEST.get(name, 2 ** max(kind, 0) - 1)
    return f"a number from 0 to {highest}" if kind > 0 and (found is None or found > highest) else None


def _split(line: str) -> tuple[str, str]:
    name, value = [*re.split(r"[ \t]", line.partition("#")[0].lstrip(" \t"), maxsplit=1), ""][:2]
    value = value.strip()
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
    return name if name.strip() else "", value[1:-1] if quoted else value


def option_names(text: str) -> list[str]:
    """The first word of each line that is no comment."""
    return [name for name, _ in map(_split, text.split("\n")) if name]


def parse_options(text: str) -> dict[str, str]:
    """The options that a file sets, in canonical form. As in OpenSM, the last line that can be used wins."""
    options = {}
    for name, value in map(_split, text.split("\n")):
        found = canonical(name, value) if name else None
        if found is not None:
            options[name] = found
    return options


def without_secrets(text: str) -> str:
    """The file without its keys, whether they are set, commented out or mistyped."""
    lines = []
    for name, value in map(_split, text.split("\n")):
        if not name:
            continue
        word = re.split(r"[^A-Za-z0-9_]|(?<=key)(?=[0-9])", name)[0]
        if word != name or not word[:1].isalpha():
            lines.append(f"{word if word[:1].isalpha() else ''}? {HIDDEN}")
        elif is_secret(name) or re.search(_RUN_ON if name in _KINDS else _LIKE_A_KEY, value):
            lines.append(f"{name} {DEFAULTS[name] if canonical(name, value) == DEFAULTS.get(name, '') else HIDDEN}")
        else:
            lines.append(f"{name} {value}")
    return "\n".join(lines)


def with_options(text: str, options: Mapping[str, str | None]) -> str:
    """The file with these options set, or removed for None. Every other line stays as it is."""
    lines, waiting = [], dict(options)
    for line in text.removesuffix("\n").split("\n") if text else []:
        name, value = _split(line)
        if name not in options:
            lines.append(line)
        elif (wanted := waiting.pop(name, None)) is not None:
            lines.append(line if canonical(name, value) == canonical(name, wanted) else f"{name} {wanted}")
    lines.extend(f"{name} {value}" for name, value in waiting.items() if value is not None)
    return "".join(line + "\n" for line in lines)


def parse_arguments(arguments: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The options that a command line sets, and the names of its other flags. Their values, such as a key, are lost."""
    names = {flag: name for flags, name in _FLAGS.items() for flag in flags.split()}
    options, others, waiting = {}, [], list(arguments)[::-1]
    while waiting:
        word = waiting.pop()
        long = word.startswith("--") or "-" + word.partition("=")[0] in names
        flag, value = ("--" + word.lstrip("-")).partition("=")[::2] if long else (word[:2], word[2:])
        if flag in names:
            value = value or (waiting.pop() if waiting else "")
            if names[flag] in ("guid", "subnet_prefix") and not value.lower().startswith("0x"):
                value = "0x" + value  # these two flags are always hexadecimal
            options[names[flag]] = canonical(names[flag], value) or ""
        elif word.startswith("-") and flag not in ("-B", "--daemon"):
            others.append(flag)
    return options, others


def parse_guids(text: str) -> list[int]:
    """The GUIDs in a root GUID file: the first word of each line."""
    words = (line.partition("#")[0].split() for line in text.split("\n"))
    return sorted({guid for guid in (number(line[0]) for line in words if line) if guid})
