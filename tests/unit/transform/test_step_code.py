"""What counts as the code of a Python step."""

import sys

import pytest

from rowferry.job.include import Include
from rowferry.job.steps import StepSpec
from rowferry.transform.step_code import step_code

FILES = {
    "shop/__init__.py": "",
    "shop/steps.py": "import json, yaml, rowferry\nfrom . import near\ndef step():\n  import tax.de.rates\n",
    "shop/near.py": "from .deep.inner import NAME\nfrom ...beyond import nothing\nimport shop.steps\n",
    "shop/deep/__init__.py": "",
    "shop/deep/inner.py": "NAME = 'a'\n",
    "shop/unused.py": "",
    "tax/de/rates.py": "RATE = 19\nTEXT = f'''{RATE:>{RATE}}\n%'''\n",
    "json.py": "",
}


@pytest.fixture
def code(tmp_path, monkeypatch):
    def code(edits=None, folder="include", step="shop.steps:step", **options):
        monkeypatch.setattr(sys, "path", [*path])
        for name, text in (FILES | (edits or {})).items():
            (file := tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode())
        return step_code([StepSpec(python=step)], Include(tmp_path / folder), **options)

    path = sys.path
    yield code
    sys.modules.pop("flat_step", None)


def test_imports_count_wherever_they_stand_but_not_those_of_libraries(code):
    assert code().keys() == FILES.keys() - {"shop/unused.py", "json.py"}


def test_the_folder_comments_layout_and_line_endings_do_not_count(code):
    same = "# Since 2007\r\nRATE = (\r\n  19\r\n)\r\nTEXT = f'''{RATE:>{RATE}}\r\n%'''"
    assert code() == code({"tax/de/rates.py": same}, folder="elsewhere")


def test_a_digest_is_the_same_in_every_release(code):
    assert code()["tax/de/rates.py"] == "f6847e2ca8697f37"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a = 1", "a = 1.0"),
        ("a = 0", "a = None"),
        ("a = b - c", "a = c - b"),
        ("if a:\n  b\n  c", "if a:\n  b\nc"),
        ("a = {**b, c: d}", "a = {c: b, **d}"),
        ("a = (", "b = ("),
    ],
)
def test_any_other_edit_changes_that_files_digest_alone(code, before, after):
    first, second = (code({"shop/deep/inner.py": text}) for text in (before, after))
    assert [name for name in first if first[name] != second[name]] == ["shop/deep/inner.py"]


def test_a_process_tells_the_code_that_it_has_imported(code, tmp_path):
    first = code({"flat_step.py": "step = list"}, step="flat_step:step")
    Include(tmp_path / "include").function("flat_step:step")
    edit = {"flat_step.py": "step = sorted"}
    assert code(edit, step="flat_step:step") == first != code(edit, step="flat_step:step", on_disk=True)


def test_a_module_that_is_not_found_has_no_code(code):
    assert code(step="no_such_module:step") == {}
