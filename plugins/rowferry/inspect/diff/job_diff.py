"""A job's diff: what has changed in its definition, what the next run is, and which ids are compared."""

from rowferry.core.code_versions import why_code_is_new
from rowferry.core.context import JobContext
from rowferry.core.documents import BuiltPage, build, every_id
from rowferry.errors import PermanentError, with_retries
from rowferry.inspect.diff.comparison import Comparison
from rowferry.inspect.diff.report import Report, Side
from rowferry.inspect.health import fresh_as_of
from rowferry.job.params import RunParams
from rowferry.run.loading.brake import gently
from rowferry.run.planning.mode_choice import choose
from rowferry.run.planning.source_check import admit_source
from rowferry.sources.base import ReadPlan, Sampled
from rowferry.state.records import Generation
from rowferry.targets.base import Searchable
from rowferry.util.id_set import IdSet

# Of each side.
SAMPLE_SIZE = 1000
# Up to so many rows and documents are compared whole.
SMALL_JOB = 3000
# Whole documents are fetched for these, vectors included.
_IDS_AT_ONCE = 500


def diff(ctx: JobContext, *, compares_all: bool) -> Report:
    """Compare the documents that the job gives now with the live ones: a sample, unless they are few."""
    source, index, target = ctx.source, ctx.index, ctx.comparable
    if not (index and target and isinstance(source, Sampled)):
        raise PermanentError(
            "Only a job from a SQL source to Solr or Elasticsearch has a diff. `rowferry preview` shows the "
            "documents of any job, and the mode audit compares a target that has `deletes`."
        )
    live = _checked_live(ctx)
    # In place, there may be documents without a state: an earlier loader's, or those of another Airflow.
    written = ctx.in_place or live
    report = Report(job=ctx.name, generation=written.name if written else None)
    is_edited = not (live and ctx.definition.fits(live.state.definition))
    if live:
        report.fresh_as_of = fresh_as_of(live.position) if live.position else None
        report.definition_changes = ctx.definition.changes(live.state.described) if is_edited else []
    _add_next_run(ctx, live, report)
    has_new_code = bool(live and live.position and why_code_is_new(ctx, live.position))
    comparison = Comparison(ctx, live, report, is_edited=is_edited or has_new_code)
    documents = target.count(report.generation) if report.generation else 0
    sample = {} if compares_all else source.sample(SAMPLE_SIZE)
    rows = round(sum(sample.values()))
    if compares_all or max(rows, documents) <= SMALL_JOB:
        _compare_all(ctx, source, index, comparison, report)
    else:
        weights = {ctx.ids.encode(key): weight for key, weight in sample.items()}
        report.is_sample, report.rows = True, Side(len(weights), rows)
        for ids in IdSet([weights]).chunks(_IDS_AT_ONCE):
            comparison.add_rows({id: weights[id] for id in ids})
        if report.generation and (ids := index.sample_ids(report.generation, SAMPLE_SIZE)):
            report.documents = Side(len(ids), documents)
            comparison.add_documents(ids, documents / len(ids))
    report.finish()
    return report


def _checked_live(ctx: JobContext) -> Generation | None:
    """Check the source and the target, and return the live generation."""
    ctx.source.check()
    is_schema_known = not _avoid_loading_models(ctx)
    ctx.target.check(ctx.pipeline.schema if is_schema_known else None)
    live = ctx.target.live()
    if live and not live.is_readable:
        raise PermanentError(f"{live.name} is {live.fault}. `rowferry status {ctx.name}` says what to do.")
    return live


def _avoid_loading_models(ctx: JobContext) -> bool:
    """Make up the vector lengths that only a model could tell, and return whether there were any.

    Vectors are compared by their texts, so the length does not matter.
    """
    steps = [
        step.model_copy(update={"embed": step.embed.model_copy(update={"dims": 1})})
        if step.embed and not step.embed.dims
        else step
        for step in ctx.job.transform
    ]
    if steps == list(ctx.job.transform):
        return False
    ctx.pipeline = ctx.pipeline_for(ctx.source.schema, steps)
    return True


def _add_next_run(ctx: JobContext, live: Generation | None, report: Report) -> None:
    try:
        admit_source(ctx, live)
        # A real read plan would count the rows, or read the log.
        choice = choose(ctx, RunParams(), live, lambda _: ReadPlan([], None, ctx.source.schema))
        report.next_mode, report.next_mode_reason = choice.mode, choice.reason
    except PermanentError as refusal:
        report.next_mode_reason = str(refusal)


def _compare_all(
    ctx: JobContext, source: Sampled, index: Searchable, comparison: Comparison, report: Report
) -> None:
    rows, paged, counted = every_id(ctx), IdSet(), IdSet()

    def compare(built: BuiltPage) -> list[str]:
        counted.add(comparison.add_batch(built.batch, dict.fromkeys(built.batch.visited, 1)))
        return built.batch.visited

    # Pages cost the database less than scattered keys, but none shows that two shards have one id.
    if next(rows.repeated(), None) is None:
        paged.update(gently(ctx, map(compare, build(ctx, source.every_page(_IDS_AT_ONCE)))))
    rest = rows - paged
    for ids in gently(ctx, rest.chunks(_IDS_AT_ONCE)):
        counted.add(comparison.add_rows(dict.fromkeys(ids, 1)))
    report.rows.total = report.rows.compared = len(paged) + len(rest)
    if generation := report.generation:
        held = with_retries(lambda: IdSet(index.own_ids(generation)))
        report.documents.compared = report.documents.total = len(held)
        for ids in (held - counted).chunks(_IDS_AT_ONCE):
            comparison.add_documents(ids, 1)
