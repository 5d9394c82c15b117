"""The job that an applier follows: as the host offers it, as it was last readable, and as it is opened."""

from contextlib import closing, suppress

from rowferry.core.context import JobContext
from rowferry.errors import PermanentError, RowferryError
from rowferry.follow.choice import Choice, Contexts, choose_prepared, prepare
from rowferry.state.records import Generation
from rowferry.util.session_pool import SessionPool


class SalvageableError(PermanentError):
    """The error of a job file whose source and target can still be read. `rest` lacks the invalid keys."""

    def __init__(self, message: str, rest: JobContext) -> None:
        super().__init__(message)
        self.rest = rest


class FollowedJob:
    """Any thread may set `offered`. All else is the applier's."""

    def __init__(self, pool: SessionPool) -> None:
        self._pool = pool
        self.offered: JobContext | RowferryError | None = None
        self._taken: JobContext | RowferryError | None = None
        # The job on disk, or the last that could be read, and then why the files are broken now.
        self.files: JobContext | None = None
        self.broken: str | None = None
        # Whether the job that was taken last has another target than the one before.
        self.has_moved = False
        # The applier's own context, through which it checks the target.
        self.ctx: JobContext | None = None
        self.is_ctx_older = False
        # The job on disk, opened while a rebuild for it is awaited, so that lanes start soon after the swap.
        self._prepared: Contexts | None = None
        self._may_prepare = False

    def take_offered(self) -> bool:
        """Take the job as its files are now, and tell whether they have changed."""
        if (offered := self.offered) is self._taken:
            return False
        self._taken = offered
        if isinstance(offered, JobContext):
            files = offered.copy()
            files.pool = self._pool
            self.has_moved = bool(self.files and _place_of(self.files) != _place_of(files))
            self.files, self.broken, self.is_ctx_older = files, None, True
        else:
            self.has_moved, self.broken = False, str(offered)
        self.drop_prepared()
        return True

    def salvage(self) -> JobContext:
        """Take what is left of a file that was broken from the start, or raise the file's error.

        It serves only to find the live generation, which is then followed as it was built.
        """
        if isinstance(taken := self._taken, SalvageableError):
            with suppress(RowferryError), closing(taken.rest.copy()) as probe:
                if (live := probe.target.live()) and live.position:
                    self.files = taken.rest.copy()
                    self.files.pool = self._pool
                    return self.files
        raise PermanentError(self.broken)

    def use(self, ctx: JobContext | None) -> None:
        was, self.ctx, self.is_ctx_older = self.ctx, ctx, False
        self._may_prepare = ctx is not None
        if was:
            was.close()

    def prepare(self, live: Generation) -> None:
        """Open the job on disk for the next generation, once for each context in use."""
        if self._may_prepare and self.files:
            self._may_prepare = False
            # The rebuild reports what is wrong with the job.
            with suppress(RowferryError):
                self._prepared = prepare(self.files, live)

    def take_prepared(self, live: Generation | None) -> Choice | None:
        prepared, self._prepared = self._prepared, None
        return choose_prepared(prepared, live) if prepared else None

    def drop_prepared(self) -> None:
        prepared, self._prepared = self._prepared, None
        if prepared:
            prepared.close()


def _place_of(ctx: JobContext) -> object:
    """Return what decides where the job's state lies."""
    target = ctx.job.target
    names = {"type", "conn_id", "name", "table", "topic", "in_place"}
    return target.model_dump(include=names), ctx.job.deletes
