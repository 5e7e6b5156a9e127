"""A test's subnet as ibdiagnet 2.10 writes it, with those of the real columns that matter here."""

from tests.support.captures import guid_of

M_KEY, SM_KEY = "0x00000000deadbeef", "0x00000000c0ffee11"
COUNTERS = ("LinkDownedCounter", "SymbolErrorCounter", "PortRcvErrors", "LinkDownedCounterExt", "PortRcvErrorsExt")
_SPEEDS = {"EDR": 0x200, "HDR": 0x400, "NDR": 0x800, "???": 0x7000}


def _place(end):
    device, _, port = end.partition(":")
    return (device, int(port)) if port.isdecimal() else (end, 1)


def database(cables, counters=(), deltas=(), firmware=(), managers=(), states=(), hour=12, leave_out=()):
    """Ports are `device:port` texts. `firmware` gives a switch or `host:nic` its PSID and version, or None for no row.

    A port's counters may be None for no row too. `managers` are (node, priority, state code).
    """
    counters, deltas, firmware, states = map(dict, (counters, deltas, firmware, states))
    ends = {end: (kind or ["4xHDR"])[0] for a, b, *kind in cables for end in (a, b)}
    nodes = list(dict.fromkeys(_place(end)[0] for end in ends))

    def guids(node):
        return f"{guid_of(node):#018x},{guid_of(node) + (':' in node):#018x}"

    def port(end):
        node, number = _place(end)
        width, speed = ends[end].split("x")
        active = f"{ {'1': 1, '4': 2}[width] },{_SPEEDS[speed] + 4 * (':' not in node)}"
        return f"{guids(node)},{number},{M_KEY},{(nodes.index(node) + 1) * (':' in node)},{active},{states.get(end, 4)}"

    def counted(given):
        rows = ((end, given.get(end, {})) for end in ends if given.get(end, {}) is not None)
        return [
            f"{guids(_place(end)[0])},{_place(end)[1]},{','.join(str(own.get(name, 0)) for name in COUNTERS)},-1"
            for end, own in rows
        ]

    def board(node):
        usual = ("MT_0000000223", "20.39.1002") if ":" in node else ("MT_0000000063", "27.2010.6102")
        psid, version = firmware.get(node, usual)
        parts = ",".join(f"{int(part):#010x}" for part in version.split("."))
        return f"{guid_of(node):#018x},{0x101B if ':' in node else 0xD2F0:#x},{100 * 3600:#010x},0x00,{psid},{parts}"

    switches = [node for node in nodes if ":" not in node]
    managers = managers or [(nodes[0], 14, 3)]
    pm = f"NodeGUID,PortGUID,PortNumber,{','.join(COUNTERS)}, max_retransmission_rate"
    sections = {
        "RUN_INFO": ["IBDIAGNET_Version,Date,Args", f'"IBDIAGNET 2.10.0","2026-03-01 {hour:02}:00:00 UTC +0000",""'],
        "NODES": [
            "NodeDesc,NumPorts,NodeType,NodeGUID,PortGUID",
            *(f'"{node.replace(":", " ")}",1,1,{guids(node)}' for node in nodes if ":" in node),
            *(f'"MF0;{node}:MQM8700/U1",65,2,{guids(node)}' for node in switches),
        ],
        "PORTS": [
            "NodeGuid,PortGuid,PortNum,MKey,LID,LinkWidthActv,LinkSpeedActv,PortState",
            *(f"{guids(node)},0,{M_KEY},{nodes.index(node) + 1},0,0,0" for node in switches),
            *map(port, ends),
        ],
        "PORT_HIERARCHY_INFO": [
            "NodeGUID,PortGUID,PortNum,Label",
            *(f'{guids(node)},{n},"1/{(n + 1) // 2}/{2 - n % 2}"' for node, n in map(_place, ends) if node in switches),
        ],
        "LINKS": [
            "NodeGuid1,PortNum1,NodeGuid2,PortNum2",
            *(",".join(f"{guid_of(node):#018x},{n}" for node, n in map(_place, cable[1::-1])) for cable in cables),
        ],
        "SM_INFO": [
            "NodeGUID,PortGUID,Sm_Key,SmState,Priority",
            *(
                f"{guids(node)},{SM_KEY},{state},{priority}"
                for node, priority, state in managers or [(nodes[0], 14, 3)]
            ),
        ],
        "PM_INFO": [pm, *counted(counters)],
        "PM_DELTA": [pm, *counted(deltas)],
        "NODES_INFO": [
            "NodeGUID,HWInfo_DeviceID,HWInfo_UpTime,FWInfo_Major,FWInfo_PSID,"
            "FWInfo_Extended_Major,FWInfo_Extended_Minor,FWInfo_Extended_SubMinor",
            *(board(node) for node in nodes if firmware.get(node, True)),
        ],
    }
    sections = {name: rows for name, rows in sections.items() if name not in leave_out}
    index = [f"{name},  0,  0,  0,  {len(rows) - 1}" for name, rows in sections.items()]
    sections["INDEX_TABLE"] = ["Name, Offset, Size, Line, Rows", *index]
    body = ("\n".join([f"START_{name}", *rows, f"END_{name}"]) for name, rows in sections.items())
    return "# INDEX_TABLE offset:      1, line:        1\n\n\n" + "\n\n\n".join(body) + "\n"
