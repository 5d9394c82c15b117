"""The user's own step."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from rowferry.batch import Batch
from rowferry.errors import USERS_FAILURES, PermanentError, RowferryError, TransientError
from rowferry.schema import Field, Record
from rowferry.transform.steps import Step

ID_FIELD = "rowferry_id"


def python_step(schema: Field, name: str, function: Callable[[list[Record]], Any]) -> Step:
    def apply(batch: Batch) -> None:
        if not batch.documents:
            return
        for document, id in zip(batch.documents, batch.ids, strict=False):
            document[ID_FIELD] = id
        batch.documents = _call(name, function, batch.documents)
        if batch.ids:
            _take_ids(name, batch)

    return Step(replace(schema, open=True), apply)


def _call(name: str, function: Callable[[list[Record]], Any], documents: list[Record]) -> list[Record]:
    try:
        result = function(documents)
        kept = list(result) if isinstance(result, Iterable) else [result]
    except RowferryError:
        raise
    except USERS_FAILURES as error:
        # A step is deterministic, so only trouble with something that it calls can pass.
        family = TransientError if isinstance(error, ConnectionError | TimeoutError) else PermanentError
        raise family(f"The step {name} raised {type(error).__name__}: {error}. Correct the step.") from error
    if wrong := [type(item).__name__ for item in kept if not isinstance(item, dict)]:
        raise PermanentError(f"The step {name} returned {wrong[0]}. Return a list of the documents to keep.")
    return kept


def _take_ids(name: str, batch: Batch) -> None:
    waiting = dict.fromkeys(batch.ids)
    batch.ids = []
    for document in batch.documents:
        id = document.pop(ID_FIELD, None)
        if not isinstance(id, str) or id not in waiting:
            problem = "no" if id is None else f"an unknown or repeated ({id!r})"
            raise PermanentError(
                f"The step {name} returned a document with {problem} {ID_FIELD}. "
                f"Return each document at most once, with its {ID_FIELD} unchanged."
            )
        del waiting[id]
        batch.ids.append(id)
    batch.absent += waiting
