"""The racks and heights that a cable sheet gives beside its ports. A cell that says neither is passed over."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from fabricops.model.sections.location import Location

_WORDS = {"rack": ("rack", "racklocation", "location", "devicelocation"), "height": ("u", "ru", "uheight", "height")}
_HEIGHT = re.compile(r"(?:r?u ?)?(\d{1,2}(?:[.,]\d{1,15})?(?:e\+0[01])?)(?: ?u)?", re.I)


def location_columns(titles: Sequence[str], sides: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """The columns `a_rack`, `a_height`, `b_rack` and `b_height`, of titles in lower case without punctuation.

    A title names its side, as `A-Rack` does; or the same title stands twice, first for the one side.
    """
    columns: dict[str, int] = {}
    for field, words in _WORDS.items():
        for own, prefixes in sides.items():
            named = {prefix + word for prefix in prefixes for word in words}
            columns |= {f"{own}_{field}": at for at, title in reversed(list(enumerate(titles))) if title in named}
        for word in words:
            bare = [at for at, title in enumerate(titles) if title == word]
            for own, at in zip(sides, bare if len(bare) == len(sides) else (), strict=False):
                columns.setdefault(f"{own}_{field}", at)
    return columns


def location_in(values: Mapping[str, str], side: str) -> Location:
    rack, written = values.get(f"{side}_rack", ""), _HEIGHT.fullmatch(values.get(f"{side}_height", ""))
    height = int(float(written[1].replace(",", "."))) if written else 0
    is_formula_error = rack.startswith("#") and not rack[1:2].isdecimal()
    return Location(None if is_formula_error else rack or None, height or None)
