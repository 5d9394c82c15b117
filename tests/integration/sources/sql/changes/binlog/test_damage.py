"""Bytes are changed in a server's own log file, which it sends on without checking them."""

import struct
import zlib
from random import Random

import pytest

from rowferry.sources.sql.changes.binlog.log import LogGapError
from rowferry.sources.sql.changes.binlog.protocol import client, events
from tests.integration.sources.sql.changes.binlog.watcher import pairs

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))]
WORK = """INSERT INTO t VALUES (1, 'é', 1.5, NOW(3), 'b', '[1]'), (2, NULL, NULL, NULL, NULL, NULL);
    UPDATE t SET id = id + 10; CREATE TABLE other (n INT);
    BEGIN; INSERT INTO other VALUES (1); DELETE FROM t; COMMIT;
    XA START 'a'; INSERT INTO t (id) VALUES (3); XA END 'a'; XA PREPARE 'a'; XA COMMIT 'a';
    SET binlog_transaction_compression = ON; INSERT INTO t (id, text) VALUES (4, REPEAT('x', 99))"""


class Stretch:
    def __init__(self, db, server, watch):
        db.run(
            """CREATE TABLE t (id INT, text VARCHAR(99), d DECIMAL(9, 2), at DATETIME(3),
            e ENUM('a', 'b'), j JSON)"""
        )
        self._watcher = watcher = watch(db, extra={"ssl_mode": "DISABLED"})
        watcher.want(t=["id", "text", "d", "at", "e"])
        self._start = watcher.mark()
        db.run(WORK)
        self._end = watcher.log.end()
        server.run("FLUSH BINARY LOGS")
        self._path = server.data / self._end.file
        self._intact = self._path.read_bytes()
        # The start and end of each event.
        self.spans, at = [], self._start.offset
        while at < self._end.offset:
            self.spans.append((at, at := at + struct.unpack_from("<I", self._intact, at + 9)[0]))
        self.truth = self.read_with({})
        assert len(self.truth) == 8

    def byte(self, at):
        return self._intact[at]

    def event(self, number):
        return self._intact[slice(*self.spans[number])]

    def read_with(self, bytes_by_offset, *, mend_checksums=False):
        data = bytearray(self._intact)
        for at, byte in bytes_by_offset.items():
            data[at] = byte
        for start, end in self.spans if mend_checksums else ():
            struct.pack_into("<I", data, end - 4, zlib.crc32(data[start : end - 4]))
        with self._path.open("r+b") as file:
            file.write(data)
        self._watcher.forget()
        return pairs(self._watcher.log.read(self._start, self._end, self._watcher.wanted))


@pytest.fixture
def stretch(db, server, watch, monkeypatch):
    # A reader's connection lasts for two heartbeats after it left, and these tests make hundreds a second.
    monkeypatch.setattr(client, "HEARTBEAT_SECONDS", 0.02)
    return Stretch(db, server, watch)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.mysql_only
def test_any_changed_byte_is_an_error(stretch, seed):
    random = Random(seed)
    for start, end in stretch.spans:
        for at in (random.randrange(start, start + events.HEADER.size), random.randrange(start, end)):
            with pytest.raises(LogGapError):
                stretch.read_with({at: stretch.byte(at) ^ random.randrange(1, 256)})


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.mysql_only
def test_nonsense_under_a_good_checksum_raises_nothing_else(stretch, seed):
    """A changed value is just another value, so only some of these can be noticed."""
    random, noticed = Random(seed), 0
    for start, end in stretch.spans * 2:
        places = [random.randrange(start + events.HEADER.size, end - 4) for _ in range(random.randint(1, 4))]
        try:
            stretch.read_with(
                {at: random.choice([0, 255, random.randrange(256)]) for at in places}, mend_checksums=True
            )
        except LogGapError:
            noticed += 1
    assert noticed > len(stretch.spans) / 4


@pytest.mark.mysql_only
def test_an_event_of_an_unknown_kind_is_an_error(stretch):
    random = Random(0)
    for start, _ in stretch.spans:
        with pytest.raises(LogGapError):
            stretch.read_with({start + 4: random.choice([0, 1, 20, 43, 160, 255])}, mend_checksums=True)


@pytest.mark.mysql_only
def test_an_unknown_event_with_the_flag_for_it_is_skipped(db, server, watch):
    server.set(binlog_rows_query_log_events="ON")
    db.reconnect(server)
    stretch = Stretch(db, server, watch)
    starts = [start for start, _ in stretch.spans]
    # MySQL flags the text of a statement so, inside its transaction.
    inside = {start + 4: 100 for start in starts if stretch.byte(start + 17) & events.IGNORABLE}
    assert inside
    # The two events of CREATE TABLE lie between transactions. A known kind is read whatever its flags.
    ddl = next(at for at, start in enumerate(starts) if b"CREATE TABLE" in stretch.event(at))
    between = {starts[ddl - 1] + 4: 101, starts[ddl] + 4: 101}
    flags = {start + 17: stretch.byte(start + 17) | events.IGNORABLE for start in starts}
    assert stretch.read_with(inside | between | flags, mend_checksums=True) == stretch.truth


@pytest.mark.mysql_only
def test_an_incident_is_an_error(stretch):
    with pytest.raises(LogGapError, match="its log lacks some changes"):
        stretch.read_with({stretch.spans[1][0] + 4: events.INCIDENT}, mend_checksums=True)
