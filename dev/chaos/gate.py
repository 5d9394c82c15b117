"""A fault proxy that the drill's own runs can pass unharmed."""

from collections.abc import Callable
from typing import Any

from tests.support.proxy import FaultProxy


class Gate:
    """A proxy whose rule spares those who log in. It is for jobs that know their target by its address."""

    def __init__(self, connection: dict[str, Any]) -> None:
        self.rule: Callable[[Any], Any] = lambda request: request.forward()
        proxy = FaultProxy(connection)
        proxy.rule = lambda request: request.forward() if _logs_in(request) else self.rule(request)
        self.connection = proxy.connection
        self.safe_connection = proxy.connection | {"login": "spared", "password": "unchecked"}


def _logs_in(request: Any) -> bool:
    return "authorization" in map(str.lower, request.headers)
