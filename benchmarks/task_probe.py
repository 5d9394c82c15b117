"""A task's callback. It runs in the task's own process, and notes what that process used."""

import json
import os
import resource
from pathlib import Path
from typing import Any


def note_usage(context: Any) -> None:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    line = {"peak_mb": usage.ru_maxrss * 1024 / 1e6, "cpu": usage.ru_utime + usage.ru_stime}
    with (Path(os.environ["AIRFLOW_HOME"]) / "usage.jsonl").open("a") as file:
        file.write(json.dumps(line) + "\n")
