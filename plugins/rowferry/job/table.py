"""A SQL table as a target."""

from typing import Literal

from rowferry.job.targets import BaseTargetSpec


class TableTargetSpec(BaseTargetSpec):
    type: Literal["table"]
