from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from random import Random

import pytest

from rowferry.errors import PermanentError, TransientError
from rowferry.job.include import Include
from rowferry.job.steps import StepSpec
from rowferry.job.targets import BaseTargetSpec
from rowferry.model.batch import Batch
from rowferry.model.schema import Field, Kind
from rowferry.transform.pipeline import Pipeline

TEXT = Field(Kind.TEXT)
SCHEMA = Field(
    Kind.OBJECT,
    {
        "a": TEXT,
        "b": TEXT,
        "n": Field(Kind.LONG),
        "brand": Field(Kind.OBJECT, {"name": TEXT}),
        "items": Field(Kind.OBJECT, {"sku": TEXT}, many=True),
        "text": Field(Kind.OBJECT, {"*": Field(Kind.OBJECT, {"body": TEXT})}),
    },
)


def pipeline(*steps, **types):
    specs = BaseTargetSpec(fields=types).field_specs()
    return Pipeline([StepSpec.model_validate(step) for step in steps], specs, SCHEMA, Include(Path()))


def apply(step, document):
    return pipeline(step).apply(Batch([document], ["1"])).documents[0]


def python(function):
    return {"python": f"{__name__}:{function.__name__}"}


@pytest.mark.parametrize(
    ("step", "before", "after"),
    [
        ({"rename": {"a": "b", "b": "a"}}, {"a": "1", "b": None}, {"b": "1", "a": None}),
        ({"rename": {"brand.name": "maker"}}, {"brand": {"name": "x"}}, {"brand": {}, "maker": "x"}),
        ({"rename": {"brand.name": "maker"}}, {"brand": None}, {"brand": None}),
        ({"rename": {"a": "more.a"}}, {"a": "x"}, {"more": {"a": "x"}}),
        ({"rename": {"items.sku": "items.code"}}, {"items": [{"sku": "x"}]}, {"items": [{"code": "x"}]}),
        ({"drop": ["a", "items.sku"]}, {"a": "x", "n": 1, "items": [{"sku": "x"}]}, {"n": 1, "items": [{}]}),
        ({"split": {"fields": "a"}}, {"a": " x, y,,z "}, {"a": ["x", "y", "z"]}),
        ({"split": {"fields": ["a", "b"], "separator": "|"}}, {"a": "", "b": None}, {"a": [], "b": None}),
        ({"unescape": "a"}, {"a": "&lt;b&gt; &amp;amp; &#233;"}, {"a": "<b> &amp; é"}),
        (
            {"strip_html": "a"},
            {"a": "<p>W<b>o</b>rd</p><p>1 &lt; 2<br>x<script>y()</script>"},
            {"a": "Word 1 < 2 x"},
        ),
        ({"strip_html": "a"}, {"a": "3 < 4 & more"}, {"a": "3 < 4 & more"}),
        (
            {"strip_html": "text.*.body"},
            {"text": {"en": {"body": "<i>x</i>"}}},
            {"text": {"en": {"body": "x"}}},
        ),
    ],
)
def test_steps(step, before, after):
    assert apply(step, before) == after


@pytest.mark.parametrize("keep_spaces", [False, True])
def test_plain_tags_are_stripped_as_the_parser_strips_them(keep_spaces):
    pieces = ["<p>", "</p>", "<b>", "</b>", "<br/>", "<hr />", '<a href="?a&b">', '<img alt="#1">', "</a>"]
    pieces += ["<script>", "</script>", "<title>", "<P>", "<", ">", "&am", "p;", "&lt;", "&nbsp;", " ", "x"]
    choose, step = Random(1).choices, {"strip_html": {"fields": ["a", "b"], "keep_spaces": keep_spaces}}
    texts = ["".join(choose(pieces, k=5)) for _ in range(1000)]
    # Only the parser reads a comment.
    batch = Batch([{"a": text, "b": f"<!-- -->{text}"} for text in texts], texts)
    documents = pipeline(step).apply(batch).documents
    assert [document["a"] for document in documents] == [document["b"] for document in documents]
    assert len(documents) == 1000


def test_concat_keeps_the_place_of_nulls_and_of_renamed_fields():
    steps = pipeline(
        {"rename": {"a": "first"}},
        {"concat": {"into": "all", "separator": "$$"}},
        {"concat": {"into": "some", "separator": "$$", "fields": ["first", "b", "items.sku"]}},
    )
    document = {
        "a": "x",
        "b": None,
        "n": 7,
        "brand": None,
        "items": [{"sku": "p"}, {"sku": "q"}],
        "text": None,
    }
    (result,) = steps.apply(Batch([document], ["1"])).documents
    assert (result["all"], result["some"]) == ("x$$$$7$$$$p$$q$$", "x$$$$p$$q")


def test_concat_writes_values_as_documents_do():
    values = [True, Decimal("1E-7"), datetime(2020, 1, 2, tzinfo=UTC), date(2020, 1, 2), b"\xff"]
    result = apply({"concat": {"into": "all", "fields": "a"}}, {"a": values})
    assert result["all"] == "true 0.0000001 2020-01-02T00:00:00Z 2020-01-02 /w=="


def test_steps_change_the_schema_too():
    schema = pipeline(
        {"rename": {"n": "brand.size"}}, {"split": {"fields": "a"}}, {"drop": "b"}, a="keyword"
    ).schema
    assert list(schema.fields) == ["a", "brand", "items", "text"]
    assert schema.fields["a"] == Field(Kind.KEYWORD, many=True)
    assert schema.find(("brand", "size")).kind is Kind.LONG


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"drop": "brand.nme"}, "step 1: there is no field 'brand.nme'. Did you mean 'brand.name'"),
        ({"rename": {"a": "b"}}, "'b' is taken"),
        ({"rename": {"items.sku": "code"}}, "such as 'items.code'"),
        ({"strip_html": "n"}, "of type long"),
        ({"concat": {"into": "items.all"}}, "inside a list"),
        ({"python": "no_such_module:f"}, "Can't import"),
    ],
)
def test_a_wrong_step_is_refused_before_any_row_is_read(step, message):
    with pytest.raises(PermanentError, match=message):
        pipeline(step)


def keep_odd(documents):
    return [
        document | {"seen": document["rowferry_id"]} for document in reversed(documents) if document["n"] % 2
    ]


def test_python_may_drop_reorder_and_add():
    batch = pipeline(python(keep_odd)).apply(Batch([{"n": 1}, {"n": 2}, {"n": 3}], ["a", "b", "c"]))
    assert batch == Batch([{"n": 3, "seen": "c"}, {"n": 1, "seen": "a"}], ["c", "a"], absent=["b"])


def forget_id(documents):
    return [{}]


def repeat(documents):
    return [dict(document) for document in documents * 2]


def return_nothing(documents):
    pass


def time_out(documents):
    raise TimeoutError


@pytest.mark.parametrize(
    ("function", "family", "message"),
    [
        (forget_id, PermanentError, "with no rowferry_id"),
        (repeat, PermanentError, "unknown or repeated"),
        (return_nothing, PermanentError, "returned NoneType"),
        (time_out, TransientError, "TimeoutError"),
    ],
)
def test_a_faulty_python_step_is_named(function, family, message):
    with pytest.raises(family, match=message):
        apply(python(function), {"n": 1})


def test_a_chosen_type_converts_without_loss_or_rejects():
    rows = [{"a": "12", "b": "1.5,2", "n": 1_600_000_000_000}, {"a": "12.5"}]
    batch = pipeline(a="long", b="point", n="date").apply(Batch(rows, ["good", "bad"]))
    time = datetime(2020, 9, 13, 12, 26, 40, tzinfo=UTC)
    assert (batch.ids, batch.documents) == (["good"], [{"a": 12, "b": {"lat": 1.5, "lon": 2}, "n": time}])
    assert batch.rejects == [("bad", "'a' can't be of type long: its value is '12.5'")]
