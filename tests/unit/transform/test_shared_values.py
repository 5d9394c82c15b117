"""A source may put the very same list or object into many records. No step may let that show."""

import json

import pytest

from rowferry.model.batch import Batch
from tests.unit.transform.test_steps import pipeline

SHARED = {
    "brand": {"name": "a b"},
    "items": [{"sku": "1"}, [{"sku": "2"}]],
    "text": {"en": {"body": "&amp;lt;"}},
}


def add_an_item(documents):
    for document in documents:
        document["items"].append(document["a"])
    return documents


@pytest.mark.parametrize(
    "steps",
    [
        pipeline({"rename": {"brand.name": "maker"}}),
        pipeline({"rename": {"a": "brand.a", "items.sku": "items.code"}}),
        pipeline({"rename": {"text": "words", "a": "words.en.a"}}),
        pipeline({"rename": {"brand": "b", "b": "c"}}, {"drop": ["b.name", "text.*.body"]}),
        pipeline({"concat": {"fields": ["a", "brand.name"], "into": "brand.name"}}),
        pipeline({"collect": {"all": ["items.sku", "text.*.body"]}}),
        pipeline({"unescape": ["text.*.body"]}),
        pipeline({"split": {"fields": ["brand.name"], "separator": " "}}, {"first": ["brand.name", "items"]}),
        pipeline({"python": f"{__name__}:add_an_item"}),
        pipeline(**{"items.sku": "long"}),
    ],
)
def test_steps_leave_shared_values_alone(steps):
    before = json.dumps(SHARED)
    shared = json.loads(before)
    records = [{"a": id, "b": ""} | shared for id in "xyz"]
    wanted = steps.apply(Batch(json.loads(json.dumps(records)), [*"xyz"])).documents

    assert len(wanted) == 3
    assert steps.apply(Batch(records, [*"xyz"])).documents == wanted
    assert json.dumps(shared) == before
