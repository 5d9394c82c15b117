"""An HBase table as a source or a target."""

from typing import Literal

from rowferry.job.base import Spec
from rowferry.job.targets import BaseTargetSpec


class HBaseSourceSpec(Spec):
    type: Literal["hbase"]


class HBaseTargetSpec(BaseTargetSpec):
    type: Literal["hbase"]
