"""Interleaving actors at their calls to the servers."""

from typing import NamedTuple

from greenlet import greenlet


class Stride(NamedTuple):
    """An actor makes so many calls that change a server, and then so many more of any kind."""

    actor: int
    changes: int
    calls: int = 0


class Scheduler:
    def __init__(self):
        # None while the test itself makes calls.
        self.actor = None
        self._changes = self._calls = 0

    def play(self, actors, act, schedule):
        """Follow the strides, and call whatever lies between them. Then let each actor finish."""
        self._main = greenlet.getcurrent()
        threads = [greenlet(act) for _ in actors]
        finishes = [Stride(number, 10**9) for number in range(len(actors))]
        for item in (*schedule, *finishes):
            if not isinstance(item, Stride):
                item()
            elif not (thread := threads[item.actor % len(actors)]).dead:
                self.actor = actors[item.actor % len(actors)]
                self._changes, self._calls = item.changes, item.calls
                try:
                    thread.switch(self.actor)
                finally:
                    self.actor = None

    def wait_for_turn(self, changes):
        """Hold the actor up before a call, if its stride ends there. It is held before changes, too."""
        while not (self._changes or self._calls):
            self._main.switch()
        if self._changes:
            self._changes -= changes
        elif changes:
            self._calls = 0
            self.wait_for_turn(changes)
        else:
            self._calls -= 1
