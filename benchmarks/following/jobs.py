"""The jobs of following and of backlogs. Each has a database of its own, since its data is changed."""

from dataclasses import dataclass
from typing import Any

from benchmarks import data
from benchmarks.jobs import ENGINES, BenchJob
from benchmarks.results import BenchmarkError
from benchmarks.sizes import Size
from rowferry.job.params import RunParams
from rowferry.model.modes import Mode
from rowferry.run.local.runner import run_here
from rowferry.state.records import Follower

# A login that nothing else uses, so that MySQL can count its connections.
COUNTED_LOGIN = "bench_follower"


@dataclass(frozen=True)
class LogJob(BenchJob):
    @property
    def name(self) -> str:
        return f"bench_{self.server}_log_{self.example}_{self.rows}_{self.engine}"

    @property
    def database(self) -> dict[str, Any]:
        return data.database(f"log_{self.example}", self.rows, self.server)

    def definition(self) -> dict[str, Any]:
        job = super().definition()
        if self.example == "wide":
            # So that nothing but the log can tell a sync what has changed.
            del job["source"]["updated_at"]
            return job
        if self.server == "postgres":
            source = job["source"]
            source |= {"type": "sql", "wal": source.pop("binlog")}
            # PostgreSQL's division of whole numbers drops the fraction.
            source["columns"][-1] = {"weight_kg": "round(weight_g / 1000.0, 4)"}
        return job | {"follow": True}

    def audit(self) -> None:
        with self.open() as ctx:
            total = run_here(ctx, RunParams(mode=Mode.AUDIT)).total
        # An audit excuses what the next sync would deliver. Here nothing may be left for one.
        if total.missing or total.stale or total.extra or total.waiting or total.known_rejects:
            raise BenchmarkError(f"{self.name} differs from its source: {total}")

    def heartbeat(self) -> Follower | None:
        with self.open() as ctx:
            live = ctx.target.live()
        return live.position.follower if live and live.position else None

    def rejects(self) -> list[str]:
        with self.open() as ctx:
            rejects = (live := ctx.target.live()) and ctx.rejects(live.name)
            return [id for page in rejects.ids() for id in page] if rejects else []


@dataclass(frozen=True)
class TroubledJob(LogJob):
    """The catalogue with every column of a product, and with a number that a bad barcode can't give."""

    def definition(self) -> dict[str, Any]:
        job = super().definition()
        del job["source"]["columns"]
        job["source"]["children"]["variants"]["columns"].append({"number": "CAST(barcode AS SIGNED)"})
        return job


@dataclass(frozen=True)
class FlatJob(LogJob):
    """The wide rows as they are, which is what a bare sink delivers."""

    def definition(self) -> dict[str, Any]:
        job = super().definition()
        del job["transform"]
        return job | {"follow": True}


@dataclass(frozen=True)
class OneOfMany(FlatJob):
    """A job with a table and an index of its own."""

    number: int = 0

    @property
    def name(self) -> str:
        return f"{super().name}_job{self.number}"

    @property
    def table(self) -> str:
        return f"wide_{self.number}"

    def connections(self) -> dict[str, dict[str, Any]]:
        return super().connections() | {self.database["schema"]: self.database | {"login": COUNTED_LOGIN}}

    def definition(self) -> dict[str, Any]:
        job = super().definition()
        job["source"]["table"] = self.table
        return job


@dataclass(frozen=True)
class SmallJob(LogJob):
    """As much of PostgreSQL's catalogue as the writer changes, in a form that PGSync can build."""

    # Without it, the database needs no publication and no replica identity.
    reads_log: bool = True

    @property
    def name(self) -> str:
        # Short, since PGSync names its slot after the database and the index.
        return f"bench_small_{self.rows}"

    def definition(self) -> dict[str, Any]:
        job = super().definition()
        stock = {"table": "stock", "join": {"variant_id": "id"}, "columns": [{"available": "quantity"}]}
        of_product = {"join": {"product_id": "id"}}
        job["source"] = {
            "type": "sql",
            "conn_id": job["source"]["conn_id"],
            "table": "product",
            "wal": self.reads_log,
            "columns": ["id", "sku", "name", "description"],
            "children": {
                "variants": of_product
                | {"table": "variant", "columns": ["sku"], "children": {"stock": stock}},
                "reviews": of_product | {"table": "review", "columns": ["stars", "body"]},
            },
        }
        job["target"]["fields"] = {"sku": "keyword", "variants.sku": "keyword"}
        del job["transform"]
        return job | {"follow": self.reads_log}

    def pgsync_nodes(self) -> dict[str, Any]:
        def node(table: str, *columns: str, **more: Any) -> dict[str, Any]:
            return {"table": table, "columns": columns, **more}

        many = {"variant": "object", "type": "one_to_many"}
        stock = node("stock", "quantity", relationship=many, transform={"rename": {"quantity": "available"}})
        children = [
            node("variant", "sku", label="variants", relationship=many, children=[stock]),
            node("review", "stars", "body", label="reviews", relationship=many),
        ]
        return node("product", "id", "sku", "name", "description", children=children)


def log_jobs(size: Size) -> set[BenchJob]:
    return {
        *(LogJob("catalogue", size.followed, engine) for engine in ENGINES),
        *(LogJob("wide", size.wide, engine) for engine in ENGINES),
    }
