"""Find the documents that would lose a value because a child's table is empty."""

from collections.abc import Collection, Iterator

from rowferry.core.context import JobContext
from rowferry.model.batch import Batch
from rowferry.model.schema import ANY_NAME, Field, Path
from rowferry.targets.base import Comparable

_CHILD = ".children."


def blanked(
    ctx: JobContext, target: Comparable, generation: str, batch: Batch, children: Collection[str]
) -> list[str]:
    """Return the ids whose documents differ in a field that one of these children may fill."""
    own = [_path_of(ctx, child) for child in children]
    sourced = [_renamed(ctx, path) for path in _leaves(ctx.source.schema)]
    others = [path for path in sourced if not any(_overlap(path, each) for each in own)]
    schema = ctx.pipeline.built_schema
    changed = target.changed_fields(generation, schema, batch)
    # A field that can't be read back may have changed.
    hidden = target.hidden_fields(generation, schema) if ctx.index else []

    def is_blanked(id: str, names: Collection[str]) -> bool:
        paths = [tuple(name.split(".")) for name in (*changed[id], *hidden)] if id in changed else []
        if any(_overlap(path, each) for path in paths for each in own):
            return True
        # A step has removed the child's field, and may have derived any other field from it.
        is_consumed = any(each[0] not in names for each in own)
        return is_consumed and any(not any(_overlap(path, each) for each in others) for path in paths)

    return [id for id, document in zip(batch.ids, batch.documents, strict=True) if is_blanked(id, document)]


def _path_of(ctx: JobContext, child: str) -> Path:
    """Return the deepest field that surely holds all of a child's values."""
    path: Path = ()
    for name in child.split(_CHILD)[1:]:
        if not ((field := ctx.source.schema.find(path)) and name in field.fields):
            break
        path = (*path, name)
    return _renamed(ctx, path)


def _renamed(ctx: JobContext, path: Path) -> Path:
    """Follow a path through the `rename` steps, and split it at every dot, as flat names are."""
    dotted = ".".join(path)
    for step in ctx.job.transform:
        for old, new in (step.rename or {}).items():
            if f"{dotted}.".startswith(f"{old}."):
                dotted = new + dotted.removeprefix(old)
                break
    return tuple(dotted.split("."))


def _leaves(schema: Field) -> Iterator[Path]:
    return (path for path, field in schema.walk() if not field.fields)


def _overlap(one: Path, other: Path) -> bool:
    return all(mine == theirs or ANY_NAME in (mine, theirs) for mine, theirs in zip(one, other, strict=False))
