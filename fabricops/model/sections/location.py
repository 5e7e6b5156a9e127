"""Where a device stands."""

from __future__ import annotations

from typing import NamedTuple


class Location(NamedTuple):
    """`height` counts rack units from the floor."""

    rack: str | None = None
    height: int | None = None

    def __str__(self) -> str:
        rack = self.rack and (self.rack if self.rack.lower().startswith("rack") else f"rack {self.rack}")
        return " ".join(filter(None, (rack, f"U{self.height}" if self.height else None)))
