"""The catalogue's delay and highest rate with each server as the source, into OpenSearch."""

from msgspec.structs import replace

from benchmarks.bench import Bench
from benchmarks.following import catalogue
from benchmarks.following.jobs import LogJob

# MariaDB gives it as text, and the others as an object. It is not indexed.
JSON_FIELD = "dimensions"


def measure(server: str, bench: Bench) -> None:
    job = LogJob("catalogue", bench.size.followed, "opensearch", server=server)
    with catalogue.seeded(job) as shop:
        # Saving refuses a server whose documents differ from those of another.
        same = {"job": f"followed_{job.rows}", "digest": shop.indexes.content_digest(job.name, JSON_FIELD)}
        bench.results.add(replace(shop.steady(f"servers.delay.{server}", bench), **same))
        bench.results.add(shop.highest_rate(f"servers.rate.{server}", bench))
