"""Makes the kernel notice a TCP peer that has gone without a word."""

import socket
from contextlib import suppress

# The first probe after 10 idle seconds, and four in all. Unacknowledged data gets as long.
_OPTIONS = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4, "TCP_USER_TIMEOUT": 30_000}


def keep_alive(descriptor: int) -> None:
    """Have a connection fail within half a minute of its peer's death. A long query is not cut short."""
    # A Unix socket has no such options, and some systems lack some of them.
    with suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as copy:
        copy.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _OPTIONS.items():
            if option := getattr(socket, name, None):
                copy.setsockopt(socket.IPPROTO_TCP, option, value)
