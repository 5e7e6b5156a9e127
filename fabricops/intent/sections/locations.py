"""`locations`: the rack and height of each device, for the findings that send someone to it."""

from __future__ import annotations

from fabricops.intent.source import Source
from fabricops.model.sections.location import Location


def build_locations(source: Source) -> dict[str, Location]:
    """What intent says outranks what its cable sheets do."""
    locations = dict(source.sheet_locations)
    for pattern, entry in source.data.get("locations", {}).items():
        path = ("locations", pattern)
        names = source.names(path, pattern)
        heights = entry.get("height")
        if not isinstance(heights, list):
            heights = [heights] * len(names)
        if len(heights) != len(names):
            source.error((*path, "height"), f"has {len(heights)} heights for {len(names)} devices", "give one for each")
        elif source.known(path, "node or switch", names, source.declared):
            for name, height in zip(names, heights, strict=True):
                earlier = locations.get(name, Location())
                locations[name] = Location(str(entry.get("rack", "")) or earlier.rack, height or earlier.height)
    return locations
