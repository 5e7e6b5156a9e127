"""The standard names of DSCP values, from RFC 2474, 2597 and 3246."""

from __future__ import annotations

DSCP_NAMES = {
    "ef": 46,
    **{f"cs{precedence}": 8 * precedence for precedence in range(8)},
    **{f"af{group}{drop}": 8 * group + 2 * drop for group in range(1, 5) for drop in range(1, 4)},
}
