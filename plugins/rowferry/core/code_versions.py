"""Which code of the Python steps has built a generation's documents.

A position holds a digest for each file. Only a run that visits every key stores those of its own code.
Any other writer with other code leaves a value that no code has, so that a reconcile stays due even if the
edit is undone.
"""

from collections.abc import Mapping

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from rowferry.core.context import JobContext
from rowferry.core.task_messages import Plan
from rowferry.model.modes import Mode
from rowferry.model.stats import Stats
from rowferry.state.records import Generation, Position

Code = Mapping[str, str]

MAX_FILES_NAMED = 3
# In place of a digest: the tasks of one run had several versions, and a writer had no such file.
_SEVERAL, _ABSENT = "several", "absent"


def why_code_is_new(ctx: JobContext, position: Position) -> str | None:
    """Name the files whose code has not built every document, in a clause. The source is not opened."""
    if not (position.code and (files := sorted(_differing(position.code, ctx.step_code())))):
        return None
    more = len(files) - MAX_FILES_NAMED
    named = ", ".join(files[:MAX_FILES_NAMED]) + (f" and {more} more" if more > 0 else "")
    return f"the Python code in {named} has changed"


def why_code_is_unknown(ctx: JobContext, position: Position) -> str | None:
    """Ask for a reconcile to learn the code. That is not worth a rebuild."""
    is_due = not position.code and ctx.step_code() and Mode.RECONCILE in ctx.modes
    return "it is not known which code of the Python steps built the documents" if is_due else None


def note_code(ctx: JobContext, generation: Generation) -> None:
    """Store that this code is about to write to a generation, since the run may fail half-way."""
    known = generation.position
    if known and written_by(ctx, known) != known.code:
        ctx.update_position(generation.name, lambda now: replace(now, code=written_by(ctx, now)))


def note_edits(ctx: JobContext, plan: Plan, stats: Stats) -> None:
    """Add to a task's stats the files of which it runs another version than the run was planned with."""
    stats.edited_code |= _differing(plan.code, ctx.step_code())


def code_of_run(ctx: JobContext, plan: Plan, total: Stats) -> dict[str, str]:
    return plan.code | dict.fromkeys(total.edited_code | _differing(plan.code, ctx.step_code()), _SEVERAL)


def written_by(ctx: JobContext, position: Position, code: Code | None = None) -> dict[str, str]:
    """Return a position's code once some documents are written by `code`, or else by this process."""
    code = ctx.step_code() if code is None else code
    if code and not position.code:
        return {} if Mode.RECONCILE in ctx.modes else dict(code)
    return _joined(position.code, code)


def after_visiting_all(plan: Plan, stored: Position, code: Code) -> dict[str, str]:
    """Return the code of a run that visited every key, unless other code has written since it was planned."""
    planned = plan.before.position.code if plan.before and plan.before.position else {}
    joined = _joined(stored.code, code)
    return dict(code) if not stored.code or joined == _joined(planned, code) else joined


def _joined(stored: Code, code: Code) -> dict[str, str]:
    """Return values that end with the last writer's digest, and change each time that the writer does."""
    joined = dict(stored)
    for file in _differing(stored, code):
        if not (before := stored.get(file, "")).endswith(digest := code.get(file, _ABSENT)):
            joined[file] = f"{xxh3_64_hexdigest(before.encode())}+{digest}"
    return joined


def _differing(known: Code, code: Code) -> set[str]:
    return {file for file in {*known, *code} if known.get(file) != code.get(file)} if code else set()
