"""The catalogue's delays while something is wrong: a bad row, a new column, or a refused mass delete."""

import time
from dataclasses import replace

from benchmarks import data, programs
from benchmarks.bench import Bench
from benchmarks.following.catalogue import Shop, seeded
from benchmarks.following.jobs import TroubledJob
from benchmarks.following.load import POLL_SECONDS, Delays
from benchmarks.results import BenchmarkError

# The writer leaves this product alone. It is active, and has a variant.
BAD_PRODUCT = 1
DELETED_SHARE = 0.6
# A rebuild counts for this long after the alias has moved, since the follower must then move too.
AFTER_ALIAS_SECONDS = 3


def _shop(engine: str, bench: Bench) -> Shop:
    return bench.shared.get(seeded, TroubledJob("catalogue", bench.size.followed, engine))


def bad_row(engine: str, bench: Bench) -> None:
    shop = _shop(engine, bench)
    job, set_barcode = shop.job, f"UPDATE variant SET barcode = %s WHERE product_id = {BAD_PRODUCT}"
    with shop.followed(bench, above=BAD_PRODUCT) as load, data.session(job.database) as cursor:

        def stands(_: Delays) -> None:
            cursor.execute(set_barcode, ("unknown",))
            load.pause(bench.size.trouble_seconds)

        delays = load.during(stands)
        if (rejects := job.rejects()) != [str(BAD_PRODUCT)]:
            raise BenchmarkError(f"The rejects are {rejects}, and not the bad row alone.")
        cursor.execute(set_barcode, (load.writer.term(),))
        load.until(lambda: not job.rejects(), "the mended row")
    job.audit()
    bench.results.add(delays.measurement(f"following.during.bad_row.{engine}", job.rows))


def new_column(engine: str, bench: Bench) -> None:
    shop, moved = _shop(engine, bench), dict[str, float]()
    job, indexes = shop.job, shop.indexes
    with shop.followed(bench) as load, data.session(job.database) as cursor:

        def rebuild(delays: Delays) -> None:
            old = indexes.behind_alias()
            cursor.execute("ALTER TABLE product ADD COLUMN shelf INT NOT NULL DEFAULT 7")
            load.until(lambda: indexes.behind_alias() != old, "the rebuild", POLL_SECONDS * 2)
            # A commit that the old generation has shown may be missing from the new one.
            began, lost = time.monotonic(), load.missing(delays.seen.copy())
            load.until_shown(lost)
            moved.update(vanished=len(lost), vanished_seconds=time.monotonic() - began if lost else 0)
            load.pause(AFTER_ALIAS_SECONDS)

        delays = load.during(rebuild)
    if indexes.count(job.name, "shelf", "7") != job.documents():
        raise BenchmarkError("Some documents lack the new column.")
    job.audit()
    bench.results.add(delays.measurement(f"following.during.new_column.{engine}", job.rows, **moved))


def mass_delete(engine: str, bench: Bench) -> None:
    shop = _shop(engine, bench)
    job = shop.job
    with data.session(job.database) as cursor:
        cursor.execute("SELECT id FROM product WHERE status = 'active' ORDER BY id")
        (last,) = cursor.fetchall()[int(cursor.rowcount * DELETED_SHARE)]
    with shop.followed(bench, above=last) as load, data.session(job.database) as cursor:
        before = shop.indexes.count(job.name)
        # Not committed yet, so that the writer does not wait for this statement's locks.
        cursor.execute("BEGIN")
        cursor.execute("DELETE FROM product WHERE id <= %s", (last,))

        def is_held() -> bool:
            if (left := shop.indexes.count(job.name)) < before / 2:
                raise BenchmarkError(f"The guard left only {left:,} of {before:,} documents.")
            return bool((heartbeat := job.heartbeat()) and heartbeat.held)

        def refused(_: Delays) -> None:
            cursor.execute("COMMIT")
            load.pause(bench.size.trouble_seconds)
            load.until(is_held, "the guard's refusal", 1)

        delays = replace(load, holds_deletions=True).during(refused)
        held = load.missing(delays.held)
        programs.rowferry(job.definition(), job.connections(), "--allow-shrink", name=job.name)
        load.until_shown(held)
        load.until(lambda: shop.indexes.count(job.name) == job.documents(), "the held deletions")
    job.audit()
    deletes = {"deletes": len(delays.held), "deletes_held": len(held)}
    bench.results.add(delays.measurement(f"following.during.mass_delete.{engine}", job.rows, **deletes))
