"""A follower's tail of one connection's timestamps. It hands over what has changed, not all of `lookback`.

The *window* of a poll begins `lookback` before the last poll's watermark. A sync would visit all of its keys.

1. A poll hands over the keys of its own time: from a tick before the last watermark until now. So a key comes
   again until its tick has passed. That covers two updates in one tick, and a future time that has come.
2. It hands over the keys whose marks differ from the last poll's (`marks.py`). A transaction that commits
   late brings a new timestamp into the window, of a row or of a child, or a new row of a `changed` query.
3. A late commit may leave the marks as they were: it repeats a row's timestamp, or a `changed` query names
   the key already. Its key is in the window, then. Each poll hands over a few of the window's keys in turn.
4. A key's mark also changes when a timestamp leaves the window. By then `lookback` has passed, and so the
   read that follows sees every commit that bears that timestamp.
5. Until then the commit of step 3 lies only in this poll's window. So the position stays one poll behind, and
   whoever goes on from it starts with that whole window. A new tail does too, since it remembers no marks.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import chain

from rowferry.model.keys import Key
from rowferry.model.scopes import Changes, TimeWindow
from rowferry.sources.base import GapError, OnTags
from rowferry.sources.sql.changes.bulk import Polled, PolledKeys
from rowferry.sources.sql.changes.polling.changed_keys import Window
from rowferry.sources.sql.changes.polling.marks import Marks
from rowferry.sources.sql.connection import SourceConnection
from rowferry.sources.tail import Delta, Point

# Columns round their times to this. A window that touches a date holds the whole of it.
TICK = timedelta(seconds=1)
MAX_KEYS_IN_TURN = 50
# More keys than this are not held in memory, and the slow lane visits the whole window.
MAX_LISTED_KEYS = 100_000


class PollingTail:
    def __init__(self, connection: SourceConnection, after: Point, interval: timedelta) -> None:
        """It polls at most once in the interval, however often it is asked."""
        self._connection, self._interval = connection, interval
        self._point: Point | None = None
        self._marks = Marks()
        # The watermarks of the last poll, and of the one before it.
        self._last: datetime | None = None
        self._before_last: datetime | None = None
        self._gap: str | None = None
        try:
            self._last = connection.watermark(Changes(after.position))
        except GapError as gap:
            self._gap = str(gap)

    def take(self, few: int, on_tags: OnTags) -> Delta:
        db, as_of = self._connection.db, datetime.now(UTC)
        if self._point and timedelta() <= as_of - self._point.as_of < self._interval:
            return Delta(self._point)
        lag, now = db.replica_lag(), db.now()
        watermark, last = now - timedelta(seconds=lag or 0), self._last
        position = last if last and self._marks else watermark
        delta = Delta(Point(position.isoformat(), as_of, lag), gap=self._gap)
        if last:
            with self._marks.transaction():
                self._poll(delta, last, now, few)
        self._last, self._before_last, self._gap = watermark, last, None
        self._point = delta.until
        return delta

    def close(self) -> None:
        self._marks.close()

    def _poll(self, delta: Delta, last: datetime, now: datetime, few: int) -> None:
        connection, marks = self._connection, self._marks
        scope = connection.window_after(last)
        window = Window(scope.since, None, connection.context.zone, reached=now + TICK)
        trees = [tree for tree in connection.polled_trees(scope) if marks.compare(tree, window)]
        recent = connection.polled_keys(trees, TimeWindow(last - TICK, now + TICK))
        news = _listed(marks.changed())
        again = _listed(chain(marks.left(), chain.from_iterable(recent)))
        if max(len(news), len(again)) > MAX_LISTED_KEYS:
            # From the last window's start, which holds the keys that have left this one.
            delta.bulk.append(Polled(connection.name, self._before_last or last))
            news, again = news if len(news) <= few else {}, {}
        # Apart, so that a small change does not wait for the keys of a large one that come again.
        for keys in (list(news), [key for key in again if key not in news]):
            if len(keys) <= few:
                delta.keys += keys
            else:
                delta.bulk.append(PolledKeys(connection.name, keys))
                delta.weight += len(keys)
        delta.keys += marks.next_in_turn(min(few // 4, MAX_KEYS_IN_TURN))


def _listed(keys: Iterable[Key]) -> dict[Key, None]:
    """Return the keys, but stop once they are too many."""
    listed: dict[Key, None] = {}
    for key in keys:
        listed[key] = None
        if len(listed) > MAX_LISTED_KEYS:
            break
    return listed
