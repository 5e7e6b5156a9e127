"""What was recorded before a snapshot, as far as verdicts depend on it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from fabricops.model.sections.cabling import End


class Episode(NamedTuple):
    """One spell of a link's failing, from the first run that saw it to the last; `open` until one sees it well."""

    start: float
    last: float
    what: str
    open: bool = True


class Past(NamedTuple):
    """`episodes` are those that count against each link, oldest first.

    `parts` has what was last seen at those links' ports, such as `{"card": GUID, "cable": SERIAL}`. `disabled` are the
    switch ports that `apply` has taken out of service, and so may enable again. Those that it has `returned` come
    with the errors and drops that each end of their link had counted by then.
    """

    episodes: Mapping[End, Sequence[Episode]] = {}
    parts: Mapping[End, Mapping[str, str]] = {}
    disabled: Collection[End] = ()
    returned: Mapping[End, Mapping[str, Sequence[int]]] = {}
