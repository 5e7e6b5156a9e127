"""Who made a NIC, by the driver of its PCI function, and what that vendor calls its counters."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fabricops.hosts.nics.locate import Location

_PRIORITIES = range(8)


class Vendor:
    """`fabric` is the only kind of fabric that its NICs can join, where they are not for InfiniBand or RoCE.

    `timeouts` and `resends` are in the port's `hw_counters`. `paused_us`, the microseconds for which it has paused its
    switch, and `bad_frames` are in `ethtool -S`, of which the probe keeps the lines that have one of `statistics`.
    """

    def __init__(
        self,
        name: str,
        drivers: tuple[str, ...],
        rdma_driver: str,
        *,
        fabric: str | None = None,
        timeouts: tuple[str, ...] = ("local_ack_timeout_err",),
        resends: tuple[str, ...] = ("packet_seq_err",),
        paused_us: tuple[str, ...] = (),
        bad_frames: tuple[str, ...] = (),
        statistics: tuple[str, ...] = (),
    ) -> None:
        self.name = name
        self.drivers = drivers
        self.rdma_driver = rdma_driver
        self.fabric = fabric
        self.timeouts = tuple(f"hw_counters/{counter}" for counter in timeouts)
        self.resends = tuple(f"hw_counters/{counter}" for counter in resends)
        self.paused_us = paused_us
        self.bad_frames = bad_frames
        self.statistics = statistics or (*paused_us, *bad_frames)


NVIDIA = Vendor(
    "NVIDIA",
    ("mlx5_core", "mlx4_core"),
    "mlx5_ib",
    paused_us=("tx_global_pause_duration", *(f"tx_prio{n}_pause_duration" for n in _PRIORITIES)),
    statistics=(*(f"tx_prio{n}" for n in _PRIORITIES), "tx_global_pause", "pause_storm", "tx_vport_rdma_unicast_bytes"),
)
BROADCOM = Vendor(
    "Broadcom",
    ("bnxt_en",),
    "bnxt_re",
    # Later releases of the driver took over mlx5's names.
    timeouts=("to_retransmits", "local_ack_timeout_err"),
    resends=("seq_err_naks_rcvd", "packet_seq_err"),
    paused_us=tuple(f"pfc_pri{n}_tx_duration_us" for n in _PRIORITIES),
)
POLLARA = Vendor(
    "AMD Pollara",
    ("ionic",),
    "ionic_rdma",
    timeouts=("req_tx_retry_excd_err",),
    resends=("req_rx_pkt_seq_err",),
    paused_us=tuple(f"tx_pripause_{n}_1us_count" for n in _PRIORITIES),
    bad_frames=("frames_rx_bad_fcs",),
)
INTEL = Vendor("Intel", ("ice", "i40e", "idpf"), "irdma", timeouts=(), resends=())
OMNI_PATH = Vendor("Omni-Path", ("hfi1",), "hfi1", fabric="omni-path", timeouts=(), resends=())
EFA = Vendor("EFA", ("efa",), "efa", fabric="efa", timeouts=(), resends=())
GENERIC = Vendor("another vendor", (), "its RDMA driver")

_BY_DRIVER = {driver: each for each in (NVIDIA, BROADCOM, POLLARA, INTEL, OMNI_PATH, EFA) for driver in each.drivers}


def vendor_named(driver: str | None) -> Vendor:
    """Without a driver, as in the snapshots of earlier releases, a NIC is read as NVIDIA's."""
    return _BY_DRIVER.get(driver, GENERIC) if driver else NVIDIA


def vendor_of(at: Location) -> Vendor:
    return vendor_named(at.driver)


def board_of(at: Location) -> str:
    """What intent calls a kind of card: its `board_id`, or without one its PCI ids, such as `1dd8:1002`."""
    evidence, path = at.evidence, f"{at.folder}/board_id"
    if vendor_of(at) is NVIDIA or (evidence.maybe_text(path) or "").strip():
        return evidence.text(path).strip()
    return ":".join(f"{evidence.integer(f'{at.folder}/device/{name}'):04x}" for name in ("vendor", "device"))


def is_iwarp(at: Location) -> bool:
    """Intel's and Chelsio's cards may speak iWARP, which looks like RoCE in all but the device's type."""
    known = vendor_of(at) in (NVIDIA, BROADCOM, POLLARA)
    return not known and "RNIC" in (at.evidence.hint("files", f"{at.folder}/node_type") or "")
