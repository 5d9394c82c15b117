"""A Kafka topic as a source or a target."""

from typing import Literal

from rowferry.job.base import Spec
from rowferry.job.targets import BaseTargetSpec


class KafkaSourceSpec(Spec):
    type: Literal["kafka"]


class KafkaTargetSpec(BaseTargetSpec):
    type: Literal["kafka"]
