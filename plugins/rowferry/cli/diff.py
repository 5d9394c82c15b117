"""`rowferry diff`: what an edit of a job does to its documents, as a reviewer reads it in a fenced block."""

import re
from collections.abc import Iterator
from datetime import UTC

from rowferry.cli import output
from rowferry.core.context import JobContext
from rowferry.core.wording import counted
from rowferry.inspect.diff.job_diff import diff
from rowferry.inspect.diff.report import Change, Count, FieldCount, Report
from rowferry.model.modes import Mode

MAX_VALUE_LENGTH = 60
MAX_LINE_LENGTH = 400
MAX_LISTED = 15
_NEXT_RUN = "The next run"
_SIGNS = {Change.ADDED: "+", Change.REMOVED: "-"}
_STYLES = {"+": "green", "-": "red", "!": "yellow"}
# The parts of a definition that may change searches, and no stored value.
_OF_SEARCHES = re.compile(r"target\.(fields|synonyms|schema|order|revision)|source\S*\.nested ")
# What could end a line or a Markdown fence.
_BREAKS = re.compile(r"[\n\u2028\u2029]|`(?=``)")


def show_diff(ctx: JobContext, compares_all: bool, as_json: bool) -> bool:
    """Print the diff, and return whether any document differs."""
    report = diff(ctx, compares_all=compares_all)
    if as_json:
        output.say_json(report)
        return report.differs
    parts = (_differences(report), _definition(report), _limits(report))
    for line in [_verdict(report), *(line for part in map(list, parts) if part for line in ("", *part))]:
        # That sentence ends with the command to go on.
        is_long = len(line) > MAX_LINE_LENGTH and not line.startswith(_NEXT_RUN)
        short = f"{line[:MAX_LINE_LENGTH]}…" if is_long else line
        output.say(_BREAKS.sub(lambda found: f"\\u{ord(found[0]):04x}", short), _STYLES.get(line[:1]))
    return report.differs


def _verdict(report: Report) -> str:
    if not report.generation:
        return f"{report.job}: nothing is live yet."
    if report.differs:
        return f"{report.job}: documents differ."
    edited = ", but the definition does" if report.definition_changes else ""
    return f"{report.job}: no stored value differs{' in the sample' * report.is_sample}{edited}."


def _differences(report: Report) -> Iterator[str]:
    kinds = {"+ added": report.added, "- removed": report.removed, "~ changed": report.changed}
    for kind, count in kinds.items():
        if count.found:
            ids = ", ".join(example.id for example in count.examples)
            yield f"{kind}: {_number(count)} ({ids}{', …' * (count.estimate > len(count.examples))})"
    if report.rejected.found:
        yield f"! rejected: {_number(report.rejected)}"
        yield from (f"    id {example.id}: {example.reason}" for example in report.rejected.examples)
    if report.fields:
        yield from ("", "Fields of the changed documents:")
    for count in report.fields[:MAX_LISTED]:
        yield from _field(count)
    if more := report.fields[MAX_LISTED:]:
        yield f"  and {len(more):,} more: {', '.join(count.field for count in more)}"


def _field(count: FieldCount) -> Iterator[str]:
    if count.change is Change.EMBEDDED:
        yield f"~ {count.field}: the embedded text or the model differs in {_number(count)}"
        return
    yield f"{_SIGNS.get(count.change, '~')} {count.field}: {count.change} in {_number(count)}"
    for example in count.examples[: 2 if count.change is Change.CHANGED else 1]:
        live, new = output.excerpts(example.live, example.new, MAX_VALUE_LENGTH)
        place = "" if example.path == count.field else f", {example.path}"
        yield f"    id {example.id}{place}: {live} -> {new}"


def _definition(report: Report) -> Iterator[str]:
    if changes := report.definition_changes:
        yield "Definition:"
        yield from (f"  {change}" for change in changes[:MAX_LISTED])
        if more := changes[MAX_LISTED:]:
            yield f"  and {len(more):,} more"
    if any(map(_OF_SEARCHES.match, changes)):
        yield "How fields are indexed or searched has changed, so searches may differ where values do not."
    if not report.next_mode:
        yield f"{_NEXT_RUN} does not deliver this: {output.explained(report.next_mode_reason)}"
    elif changes and report.next_mode is Mode.REBUILD:
        yield f"{_NEXT_RUN} is a rebuild."
    else:
        yield f"{_NEXT_RUN} is a {report.next_mode}, since {report.next_mode_reason}."


def _limits(report: Report) -> Iterator[str]:
    """Say what was compared, and what was not."""
    rows, documents = report.rows, report.documents
    if report.is_sample:
        yield (
            f"This is a sample: {rows.compared:,} of about {counted(_rounded(rows.total), 'row')}, and "
            f"{documents.compared:,} of {counted(documents.total, 'live document')}."
        )
        yield "It may miss a rare difference. --all compares everything."
    else:
        yield f"Compared in full: {counted(rows.total, 'row')}, {counted(documents.total, 'live document')}."
    if report.known_rejects.found:
        yield f"Not counted: {_number(report.known_rejects)} that `rowferry rejects` lists already."
    if report.not_compared:
        yield f"The index does not give back {', '.join(report.not_compared)} as sent."
    if report.differs and documents.total:
        fresh = report.fresh_as_of
        time = f"{fresh.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if fresh else "an unknown time"
        yield f"The index is fresh as of {time}. Rows that changed since then differ too."


def _number(count: Count) -> str:
    if count.estimate == count.found:
        return f"{count.found:,}"
    return f"about {_rounded(int(count.estimate)):,}"


def _rounded(estimate: int) -> int:
    """Keep two digits, since a sample knows no more."""
    return round(estimate, 2 - len(str(estimate)))
