"""How the job on disk stands to a generation, beyond its definition: its shards, and what is held."""

from rowferry.core.context import JobContext
from rowferry.state.records import Generation


def has_other_shards(ctx: JobContext, generation: Generation) -> bool:
    """Tell whether the generation was filled from other shards, which no run has mended yet."""
    origins = generation.position and generation.position.origins
    return bool(origins and origins.shards != ctx.job.shards_digest)


def held_alike(ctx: JobContext) -> Generation | None:
    """Return the held generation if it has the job's definition and shards."""
    held = ctx.aliased.held() if ctx.aliased else None
    is_alike = held and ctx.definition.fits(held.state.definition) and not has_other_shards(ctx, held)
    return held if is_alike else None


def keeps_its_shards(ctx: JobContext, generation: Generation) -> bool:
    """Tell whether the job's other shards wait in a held generation, and so must not reach this one."""
    return has_other_shards(ctx, generation) and bool(held_alike(ctx))
