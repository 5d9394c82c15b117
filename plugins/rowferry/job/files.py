"""Files as a source or a target."""

from typing import Literal

from rowferry.job.base import Spec
from rowferry.job.targets import BaseTargetSpec


class FilesSourceSpec(Spec):
    type: Literal["files"]


class FilesTargetSpec(BaseTargetSpec):
    type: Literal["files"]
