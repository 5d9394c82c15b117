"""Takes the rows that are gone out of stored samples, failed runs' messages and the row-hash cache."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from rowferry.core.context import JobContext
from rowferry.core.documents import keys_of, without_rows
from rowferry.core.key_contexts import has_same_keys
from rowferry.errors import PermanentError
from rowferry.model.stats import Stats
from rowferry.state.records import FailedRun, Generation, Position
from rowferry.targets.base import KeepsRunRecords
from rowferry.util.json_text import to_json

# How a failed run's message names ids: at the start of a reject's line, and as an audit's examples.
_REJECTED_ID, _EXAMPLE_IDS = re.compile(r"^  (.+?): ", re.MULTILINE), re.compile(r"\(such as (.*?)\)")
_ERASED_MESSAGE = "Its message named a row that is gone, and was erased. Run it again to see what is left."


def drop_row_hashes(ctx: JobContext, generation: Generation, token: str) -> None:
    """Drop what other runs have cached. An entry holds the ids of a page, and can't be found by each."""
    if ctx.aliased:
        ctx.aliased.row_hashes(generation.name).keep_only(token)


def forget_samples(ctx: JobContext, generation: Generation) -> None:
    """Take the rejects that no longer stand out of the stored outcome."""
    rejects, stored = ctx.rejects(generation.name), generation.position and generation.position.outcome

    def without_them(position: Position) -> Position:
        if not (rejects and (outcome := position.outcome)):
            return position
        total = replace(outcome.total, samples=_standing(outcome.total, rejects.among))
        return replace(position, outcome=replace(outcome, total=total))

    if rejects and stored and _standing(stored.total, rejects.among) != stored.total.samples:
        ctx.update_position(generation.name, without_them)


def ids_on_disk(disk: JobContext, ctx: JobContext, ids: set[str]) -> set[str]:
    """Return the ids under which a failed run of the edited job has named these rows."""
    with suppress(PermanentError):
        if disk is not ctx and disk.lookup and has_same_keys(disk, ctx):
            return set(map(disk.ids.encode, keys_of(ctx, ids)))
    return set()


def erase_failures(ctx: JobContext, gone: set[str] | None) -> None:
    """Replace the message of each failed run that names one of these ids, or with None any without a row."""
    if not isinstance(target := ctx.target, KeepsRunRecords):
        return
    for slot, text in target.run_records().items():
        with suppress(msgspec.MsgspecError):
            failure = msgspec.json.decode(text, type=FailedRun)
            examples = (id for ids in _EXAMPLE_IDS.findall(failure.error) for id in ids.split(", "))
            named = {*_REJECTED_ID.findall(failure.error), *examples}
            if (
                named and without_rows(ctx, list(named))
                if gone is None
                else any(id in named or repr(id) in failure.error for id in gone)
            ):
                target.store_run_record(slot, to_json(replace(failure, error=_ERASED_MESSAGE)))


def _standing(total: Stats, among: Callable[[Sequence[str]], set[str]]) -> dict[str, list[str]]:
    def stands(sample: str) -> bool:
        # The id may hold the separator too.
        return bool(among([sample[: found.start()] for found in re.finditer(": ", sample)]))

    samples = total.samples
    return (
        samples | {"rejected": [*filter(stands, samples["rejected"])]} if "rejected" in samples else samples
    )
