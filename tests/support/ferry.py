"""One job, run through the core without Airflow: whole, or step by step."""

import secrets

import msgspec

from rowferry.core.context import JobContext, opened
from rowferry.core.task_messages import MAX_SPLITS, Run, as_json
from rowferry.inspect.status import status
from rowferry.job.include import Include
from rowferry.job.loader import parse_job
from rowferry.job.params import RunParams
from rowferry.run.load import load
from rowferry.run.loading.checkpoint import MemoryStore
from rowferry.run.local.runner import run_here
from rowferry.run.plan import plan
from rowferry.run.publish import publish
from rowferry.run.verify import verify
from tests.support.connections import LocalConnections


def _is_unknown(run_id):
    return None


class Ferry:
    """The job's connections are `source` and `target`; change `connections.fields` to reroute them."""

    def __init__(self, name, folder, source, target, target_defaults):
        self.name = name
        self.folder = folder
        self.connections = LocalConnections(source=source, target=target)
        self._target_defaults = target_defaults
        self.job = None

    def define(self, source, target=None, **more):
        """`source` is a table's name, or the job's section less its conn_id."""
        source = {"table": source} if isinstance(source, str) else source
        self.job = {
            "source": {"conn_id": "source", **source},
            "target": {"conn_id": "target", **self._target_defaults, **(target or {})},
            **more,
        }
        return self

    def write(self, path, text):
        """A file under the include folder."""
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def open(self):
        return opened(self.name, parse_job(self.job, "job"), self.connections, Include(self.folder))

    def context(self):
        return JobContext(self.name, parse_job(self.job, "job"), self.connections, Include(self.folder))

    def run(self, mode="auto", **conf):
        with self.open() as ctx:
            return run_here(ctx, RunParams.parse({"mode": mode, **conf}))

    def start(self, mode="auto", has_ended=_is_unknown, max_splits=MAX_SPLITS, **conf):
        return SteppedRun(self, RunParams.parse({"mode": mode, **conf}), has_ended, max_splits)

    def live(self):
        with self.open() as ctx:
            return ctx.target.live()

    def status(self):
        with self.open() as ctx:
            return status(ctx)

    def rejects(self):
        with self.open() as ctx:
            return dict(ctx.rejects(ctx.target.live().name).all())


class SteppedRun:
    """As under Airflow, each step opens the job anew, and what passes between them is JSON."""

    def __init__(self, ferry, params, has_ended, max_splits=MAX_SPLITS):
        self.ferry = ferry
        self.run = Run(f"test__{secrets.token_hex(4)}", has_ended, max_splits)
        with ferry.open() as ctx:
            planned, splits = plan(ctx, params, self.run)
        self.plan, self.splits = _through_json(planned), [_through_json(split) for split in splits]
        self.stores = [MemoryStore() for _ in splits]
        self.results = {}
        self.verified = None

    def load(self, *numbers, on_progress=None):
        for number in numbers or range(len(self.splits)):
            with self.ferry.open() as ctx:
                result = load(ctx, self.plan, number, self.splits[number], self.stores[number], on_progress)
            self.results[number] = _through_json(result)
        return self

    def verify(self):
        with self.ferry.open() as ctx:
            self.verified = verify(ctx, self.plan, [_through_json(r) for r in self.results.values()])
        return self

    def publish(self):
        with self.ferry.open() as ctx:
            return publish(ctx, self.plan, _through_json(self.verified), self.run)

    def finish(self):
        return self.load().verify().publish()


def _through_json(message):
    return msgspec.convert(as_json(message), type(message))
