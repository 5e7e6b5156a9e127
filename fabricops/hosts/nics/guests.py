"""Whether a host is a virtual machine, whose NICs are a hypervisor's virtual functions although they do not say so."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fabricops.model.evidence import Evidence

_PROCESSOR = "/sys/devices/system/cpu/modalias"
_DMI = "/sys/class/dmi/id"
# x86's feature `hypervisor`, which is bit 31 of the fifth word.
_HYPERVISOR = "009F"
_MAKERS = ("QEMU", "VMware", "Xen", "OpenStack", "Cloud Hypervisor")
_PRODUCTS = ("Virtual Machine", "KVM", "OpenStack", "Google Compute Engine")


def is_guest(evidence: Evidence) -> bool:
    """An x86 processor tells for certain. On others, the machine's maker does."""
    processor = evidence.hint("files", _PROCESSOR, lenient=True) or ""
    if processor.startswith("cpu:type:x86"):
        return _HYPERVISOR in processor.strip().split(",")
    maker, product = (
        evidence.hint("files", f"{_DMI}/{name}", lenient=True) or "" for name in ("sys_vendor", "product_name")
    )
    if maker == "Amazon EC2":
        return ".metal" not in product
    return maker.startswith(_MAKERS) or product.startswith(_PRODUCTS)
