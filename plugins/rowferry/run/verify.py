"""Step 3: prove the target against the source, mend what that finds, and let the guard judge removals."""

from collections.abc import Sequence

from rowferry.core.context import JobContext
from rowferry.core.reject_limits import too_many_rejects
from rowferry.core.task_messages import Plan, Run, SplitResult, VerifyResult
from rowferry.run.checks.verifier import verify_run
from rowferry.run.code_versions import note_edits
from rowferry.run.publish import publish


def verify(ctx: JobContext, plan: Plan, results: Sequence[SplitResult]) -> VerifyResult:
    verified = verify_run(ctx, plan, results)
    note_edits(ctx, plan, verified.total)
    if too_many_rejects(ctx, verified.total):
        # Standing rejects hold back nothing else, so this publishes and then fails. Failing in this task
        # lets a person mend the rows and clear it.
        publish(ctx, plan, verified, Run(plan.run))
    return verified
