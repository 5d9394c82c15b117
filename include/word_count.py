"""The map of jobs/word_count.yaml."""

import re
from typing import Any

WORD = re.compile(r"\w+(?:'\w+)*")


def words(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"word": word} for record in records for word in WORD.findall(record["line"].casefold())]
