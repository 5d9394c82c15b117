"""Step 3: prove the target against the source, mend what that finds, and let the guard judge removals."""

from collections.abc import Sequence

from rowferry.core.code_versions import note_edits
from rowferry.core.context import JobContext
from rowferry.core.guard import GuardError
from rowferry.core.reject_limits import too_many_rejects
from rowferry.core.task_messages import Plan, Run, SplitResult, VerifyResult
from rowferry.errors import PermanentError
from rowferry.model.modes import Mode
from rowferry.model.stats import AuditStats
from rowferry.run.checks.verifier import verify_run
from rowferry.run.generations.current import planned_context, planned_generation
from rowferry.run.generations.stale import about_staleness, has_readers, remove_gone_rows
from rowferry.run.publish import publish


def verify(ctx: JobContext, plan: Plan, results: Sequence[SplitResult]) -> VerifyResult:
    unverified = VerifyResult(plan.token, AuditStats(), [], plan.generation, stale=plan.stale)
    if plan.stale:
        return unverified
    try:
        with planned_context(ctx, plan) as own:
            verified = verify_run(own, plan, results)
            note_edits(own, plan, verified.total)
    except PermanentError as error:
        if plan.mode is not Mode.ROLLBACK or (isinstance(error, GuardError) and has_readers(ctx)):
            raise
        earlier = planned_generation(ctx, plan)
        removal = remove_gone_rows(ctx, earlier, allow_shrink=not plan.baseline.documents)
        unverified.stale = about_staleness(earlier, str(error), removal)
        return unverified
    if verified.failed_checks or too_many_rejects(ctx, verified.total):
        # This holds the generation or, since rejects hold back nothing else, publishes it, and then fails.
        # Failing in this task lets a person mend the checks or the rows, and clear it.
        publish(ctx, plan, verified, Run(plan.run))
    return verified
