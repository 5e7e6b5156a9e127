"""What all schedulers raise."""

from __future__ import annotations

from fabricops.model.errors import FabricopsError


class SchedulerError(FabricopsError):
    """The scheduler could not be asked, refused, or said something that we cannot read."""
