"""Working on a job's live generation as a follower does after the job has changed."""

from contextlib import closing

import pytest

from rowferry.core.documents import build_ids, without_rows
from rowferry.core.key_contexts import deletions_context_of
from rowferry.core.ownership import Ownership
from rowferry.core.stored_job import context_of
from rowferry.errors import PermanentError
from rowferry.job.params import RunParams
from rowferry.run.local.runner import run_here


def run_as_built(ferry, mode):
    with ferry.open() as ctx, closing(context_of(ctx, ctx.target.live())) as old, closing(old.copy()) as copy:
        return run_here(copy, RunParams.parse({"mode": mode}))


def delete_orphans(ferry, ids):
    with ferry.open() as ctx, closing(deletions_context_of(ctx, live := ctx.target.live())) as narrow:
        with pytest.raises(PermanentError, match="only delivers deletions"):
            list(build_ids(narrow, ids))
        with closing(narrow.copy()) as copy:
            return Ownership(copy, live.name).delete(without_rows(copy, ids)).deleted
