"""A grouped report as a target."""

from typing import Literal

from rowferry.job.targets import BaseTargetSpec


class ReportTargetSpec(BaseTargetSpec):
    type: Literal["report"]
