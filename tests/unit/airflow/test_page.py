"""What the page concludes, without an Airflow."""

import re
import threading
from datetime import UTC, datetime
from itertools import product

import pytest
from bs4 import BeautifulSoup

from dev.airflow_api import wait_for
from rowferry.airflow.page import background_queries
from rowferry.airflow.page.background_queries import Answer, ask_once
from rowferry.airflow.page.health import EndedRun, standing_failures, whole_runs
from rowferry.airflow.page.rendering import render, render_list
from rowferry.core.wording import keys_of
from rowferry.model.scopes import KeyList, KeyRange, TimeWindow

CONFS = {
    "auto": None,
    "rebuild": {"mode": "rebuild", "keys": None, "from_key": ""},
    "audit": {"mode": "audit"},
    "rollback": {"mode": "rollback"},
    "backfill": {"keys": ["1", "2"]},
    "range": {"from_key": "12x"},
    "typo": {"mdoe": "sync"},
}


@pytest.mark.parametrize(
    ("oldest_first", "standing"),
    [
        ("rebuild:failed backfill:success range:success", "rebuild"),
        ("auto:failed audit:success", "auto"),
        ("rebuild:failed auto:success", None),
        ("auto:success range:failed backfill:failed typo:failed rollback:failed", None),
        ("audit:failed auto:success", "audit"),
        ("audit:failed audit:success", None),
    ],
)
def test_only_runs_of_all_keys_speak_for_the_target(oldest_first, standing):
    named = [run.split(":") for run in reversed(oldest_first.split())]
    runs = whole_runs(EndedRun(name, state, CONFS[name]) for name, state in named)
    assert next((run.id for run, _ in standing_failures(runs)), None) == standing


def test_an_earlier_answer_is_never_shown_as_the_present_one(monkeypatch):
    key, thawed = object(), threading.Event()
    assert wait_for(lambda: ask_once(key, key, lambda: Answer(1)).answer() == Answer(1), "the first answer")
    for name, seconds in {"FRESH_SECONDS": -1, "WAIT_SECONDS": 0, "SILENCE_SECONDS": 600}.items():
        monkeypatch.setattr(background_queries, name, seconds)
    question = ask_once(key, key, lambda: thawed.wait() and Answer(2))
    assert question.answer() == Answer(1, is_awaited=True)
    monkeypatch.setattr(background_queries, "SILENCE_SECONDS", -1)
    silent = ask_once(key, key, lambda: Answer(3)).answer()
    assert silent.value is None
    assert "The engine does not answer" in silent.error
    thawed.set()
    assert wait_for(lambda: question.answer() == Answer(2), "the late answer")


def test_a_job_that_cannot_be_shown_costs_only_its_own_row():
    text = render_list([("unread", None), ("<odd>", object())], nonce="n", home="/rowferry", airflow="")
    page = BeautifulSoup(text, "html.parser")
    assert [name.text for name in page.select(".troubled .name")] == ["unread", "<odd>"]
    assert "2 to look at" in page.select_one("header").text


@pytest.mark.parametrize("theme", [0, 1], ids=["light", "dark"])
def test_labels_have_the_contrast_that_wcag_asks_of_small_text(theme):
    sheet = render("page.css")
    colours = {
        name: [byte / 255 for byte in bytes.fromhex(pair[theme])]
        for name, *pair in re.findall(r"--(\w+): light-dark\(#(\w+), #(\w+)\)", sheet)
    }
    tint = int(re.search(r"(\d+)%, transparent", sheet)[1]) / 100

    def luminance(colour):
        linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in colour]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    for tone, ground in product(("muted", "blue", "green", "amber", "red"), ("page", "card", "soft")):
        behind = [tint * a + (1 - tint) * b for a, b in zip(colours[tone], colours[ground], strict=True)]
        darker, lighter = sorted(map(luminance, (colours[tone], behind)))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, (tone, ground)


@pytest.mark.parametrize(
    ("scope", "words"),
    [
        (KeyRange("5", ["9", "a"]), "Keys from 5 up to 9:a"),
        (KeyRange(None, "9"), "Keys up to 9"),
        (KeyList(["k"] * 1020), f"1,020 keys: {', '.join('k' * 20)} and 1,000 more"),
        (
            TimeWindow(until=datetime(2025, 1, 2, tzinfo=UTC)),
            "Rows that changed before 2025-01-02 00:00:00 UTC",
        ),
    ],
)
def test_a_backfill_names_its_keys(scope, words):
    assert keys_of(scope) == words
