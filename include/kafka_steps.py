"""The Python step of jobs/kafka_to_index.yaml."""

from typing import Any


def without_blank_ids(documents: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [each for each in documents if each.get("id") is not None and str(each["id"]).strip()]
