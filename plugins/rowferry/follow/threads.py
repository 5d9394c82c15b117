"""Starts the follower's threads."""

import threading
from collections.abc import Callable


def start(name: str, run: Callable[[], None]) -> threading.Thread:
    """Start a thread that does not keep the process alive, since it may wait for a server that hangs."""
    thread = threading.Thread(target=run, name=f"rowferry-{name}", daemon=True)
    thread.start()
    return thread
