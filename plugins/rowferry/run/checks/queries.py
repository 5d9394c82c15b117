"""Running the queries of `target.checks`, and judging what they find."""

import logging

from msgspec import Struct, field

from rowferry.core.context import JobContext
from rowferry.core.wording import counted
from rowferry.errors import DeniedError, RefusedError, RowferryError
from rowferry.job.checks import FIRST_HITS, CheckSpec
from rowferry.job.targets import SearchTargetSpec
from rowferry.state.records import Generation

log = logging.getLogger(__name__)

# In a failure, this stands between what is expected and what was found.
_BUT = ", but the new generation "


class CheckResult(Struct):
    """What a check's query finds in one index."""

    query: str
    # None if the index gave no answer, and `error` then says why.
    count: int | None = None
    first_ids: list[str] = field(default_factory=list)
    error: str | None = None
    # The expectations that are not met, each as what the query "should" do.
    unmet: list[str] = field(default_factory=list)

    def described(self, with_ids: bool) -> str:
        """Return the result as a clause whose subject is the index."""
        if self.count is None:
            return f"gives no result ({self.error})"
        ids = f" (first {_listed(self.first_ids)})" if with_ids and self.first_ids else ""
        return f"finds {counted(self.count, 'document')}{ids}"

    @property
    def expectation(self) -> str:
        return f"should {' and '.join(self.unmet)}"


def failed_checks(ctx: JobContext, generation: str, live: str | None) -> list[str]:
    """Run the job's checks on a refreshed generation, and return a sentence for each that fails.

    Without a `live` generation, the foreign index that is being taken over stands in for it.
    """
    if not (checks := ctx.job.checks):
        return []
    live = _readers_index(ctx, live)
    return [failure for check in checks if (failure := _failure(ctx, check, generation, live))]


def newly_failed_checks(ctx: JobContext, held: Generation, live: str | None) -> list[str]:
    """Return the failed checks of a held generation, unless its hold has shown each of them already."""
    failed = failed_checks(ctx, held.name, live)
    shown = {sentence.partition(_BUT)[0] for sentence in held.failed_checks}
    return [] if all(sentence.partition(_BUT)[0] in shown for sentence in failed) else failed


def try_checks(ctx: JobContext, live: str) -> list[CheckResult]:
    """Run the job's checks on the live generation, where `within` has nothing to compare."""
    return [_run(ctx, check, live) for check in ctx.job.checks]


def _readers_index(ctx: JobContext, live: str | None) -> str | None:
    """Return the index that readers search now; None if there is none, or it is known to be unreadable."""
    assert ctx.aliased and ctx.generational and isinstance(ctx.job.target, SearchTargetSpec)
    if live:
        return live if (found := ctx.generational.find(live)) and found.is_readable else None
    return ctx.job.target.name if ctx.aliased.count_foreign_documents() else None


def _failure(ctx: JobContext, check: CheckSpec, generation: str, live: str | None) -> str | None:
    new = _run(ctx, check, generation)
    if not (new.unmet or check.within):
        return None
    old, is_out_of_reach = None, False
    try:
        old = _run(ctx, check, live) if live else None
    except RowferryError as error:
        # The live index may answer later, so its silence excuses nothing.
        old, is_out_of_reach = CheckResult(check.query, error=str(error).rstrip(".")), True
    with_ids = bool(check.finds)
    before = f"the live one {old.described(with_ids)}" if old else "there is no live one to ask"
    if check.within and new.count is not None:
        live_count = old.count if old else None
        if is_out_of_reach or (live_count is not None and not check.tolerates(new.count, live_count)):
            new.unmet.append(f"stay within {check.within} of the live count")
        elif old and live_count is None:
            log.warning("`within` is left out of the check `%s`, since %s.", check.query, before)
    if not new.unmet:
        return None
    return f"`{check.query}` {new.expectation}{_BUT}{new.described(with_ids)}, and {before}."


def _run(ctx: JobContext, check: CheckSpec, index: str) -> CheckResult:
    """Run the query, and judge it by all but `within`. Raise an error that is not the query's fault."""
    assert ctx.aliased
    try:
        count, ids = ctx.aliased.matches(index, check.query, FIRST_HITS)
    except RefusedError as error:
        if isinstance(error, DeniedError) or error.status != 400:
            raise
        reason = " ".join(error.reason.split()).rstrip(".")
        return CheckResult(check.query, error=reason, unmet=["be a valid query"])
    result = CheckResult(check.query, count, ids)
    if check.at_least and count < check.at_least:
        result.unmet.append(f"find at least {counted(check.at_least, 'document')}")
    if missing := [id for id in check.finds or () if id not in ids]:
        result.unmet.append(f"find {_listed(missing)} among the first {FIRST_HITS}")
    return result


def _listed(ids: list[str]) -> str:
    return ", ".join(map(repr, ids))
