"""Mishaps, as a user meets them in Firefox, and what a user with few rights may see."""

import json
import subprocess
import sys
import threading
from urllib.parse import urlencode

import pytest
from selenium.webdriver.common.keys import Keys

from dev.airflow_api import wait_for
from dev.chaos.shop import write_job
from dev.paths import ROOT
from tests.support import existing
from tests.support.engines import open_engine
from tests.system.page.browser import find, firefox, follow, log_in, open_page, text_of, until
from tests.system.page.office import BIG_KEY, ROWS
from tests.system.page.office import office as running_office
from tests.system.page.site import words

pytestmark = pytest.mark.slow

# Whatever sticks out of the window, or can be seen only by scrolling sideways.
CUT_OFF = """return [...document.querySelectorAll('body, body *:not(rect)')]
    .filter((one) => one.getBoundingClientRect().right > innerWidth
        || (one.clientWidth && one.scrollWidth > one.clientWidth + 1))
    .map((one) => one.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    with running_office(tmp_path_factory.mktemp("office")) as running:
        yield running


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def browser(office, downloads):
    with firefox(downloads) as browser:
        log_in(browser, office.airflow.address, office.password)
        yield browser


@pytest.fixture(scope="module")
def failed_rebuild(office):
    """Of `orders`, whose live generation is whole. A backfill has succeeded since."""
    office.ferries["orders"].run()
    office.database.run("UPDATE orders SET n = 'no number' WHERE id > 2")
    run = office.airflow.trigger("orders", mode="rebuild").wait()
    office.airflow.trigger("orders", keys=[1, "2"]).succeeds()
    return run


@pytest.fixture(scope="module")
def loaded(office):
    return {run.dag_id: run.succeeds() for run in map(office.airflow.trigger, ("sharded", "guest"))}


def open_job(browser, office, name):
    open_page(browser, office.airflow.address)
    follow(browser, f"#job-{name} .name")
    find(browser, "#run")


def trigger_in_the_form(browser, office, name, **typed):
    office.airflow.unpause(name)
    before = office.airflow.runs(name)
    browser.get(f"{office.airflow.address}/dags/{name}")
    find(browser, "[data-testid=trigger-dag-button]").click()
    for field, text in typed.items():
        until(browser, f"document.querySelector('#element_{field}')?.checkVisibility()")
        find(browser, f"#element_{field}").send_keys(text)
    follow(browser, "[data-testid=trigger-dag-submit]:enabled")
    return wait_for(lambda: [run for run in office.airflow.runs(name) if run not in before], "the run")[0]


def test_a_job_that_airflow_would_refuse_fails_alone_on_schedule_and_alerts(office):
    assert office.airflow.call("GET", "/importErrors")["import_errors"] == []
    office.airflow.unpause("mistyped")
    (run,) = wait_for(lambda: office.airflow.runs("mistyped", run_type="scheduled"), "a scheduled run")
    assert run.wait().state == "failed"
    alerted = office.ferries["mistyped"].folder / "alerted"
    wait_for(lambda: alerted.exists() and "absolut" in alerted.read_text(), "the alert", 120)
    assert "absolut" in words(office.page("/").select_one("#job-mistyped .problem"))


def test_keys_in_the_form_stay_as_typed_and_a_typo_does_not_mark_the_job(office, browser):
    ferry = office.ferries["big_keys"]
    ferry.run()
    office.database.run("UPDATE big SET n = 'changed', changed = changed")
    ranged = trigger_in_the_form(browser, office, "big_keys", from_key=str(BIG_KEY), to_key=str(BIG_KEY))
    assert ranged.succeeds().xcom("publish")["total"]["written"] == 1
    pasted = trigger_in_the_form(browser, office, "big_keys", keys=f"{BIG_KEY + 1}{Keys.ENTER}{Keys.ENTER}")
    assert pasted.succeeds().xcom("publish")["total"]["written"] == 1
    typo = trigger_in_the_form(browser, office, "big_keys", from_key="1e3")
    assert (typo.wait().state, typo.details()["conf"]["from_key"]) == ("failed", "1e3")
    open_job(browser, office, "big_keys")
    assert text_of(browser, "#keys") == "Keys from 1e3"
    assert "'1e3'" in text_of(browser, "#run .failed .reason")
    assert not office.shows("/", "#job-big_keys .documents", "3").select("#job-big_keys.troubled")


def test_a_frozen_engine_is_said_not_to_answer(office, browser, monkeypatch):
    office.ferries["big_keys"].run()
    open_page(browser, office.airflow.address)
    text_of(browser, "#job-big_keys .documents", "3")
    thawed = threading.Event()
    monkeypatch.setattr(office.proxy, "rule", lambda request: thawed.wait(600) and request.forward())
    try:
        text_of(browser, "#job-big_keys.troubled .problem", "The engine does not answer")
        assert text_of(browser, "#job-big_keys .documents") == "\N{EN DASH}"
        assert office.get("/jobs/big_keys/rejects").status_code == 503
    finally:
        thawed.set()
    text_of(browser, "#job-big_keys:not(.troubled) .documents", "3")


def test_a_rare_schedule_is_not_overdue(office):
    office.ferries["leap"].run()
    page = office.shows("/", "#job-leap .documents", "3")
    assert "overdue" not in words(page.select_one("#job-leap"))


def test_a_backfill_hides_no_failed_rebuild_and_all_its_rejects_download(
    office, browser, downloads, failed_rebuild
):
    open_page(browser, office.airflow.address)
    assert "success backfill" in " ".join(text_of(browser, "#job-orders.troubled .last").split())
    text_of(browser, "#job-orders .rejects", f"{ROWS:,} in the failed rebuild")
    follow(browser, "#job-orders .name")
    assert text_of(browser, "#keys") == "2 keys: 1, 2"
    follow(browser, ".setback a")
    text_of(browser, "#run .failed .reason", f"{ROWS:,} documents rejected")
    follow(browser, "#rejects .button")
    saved = downloads / "orders-rejects.jsonl"
    wait_for(lambda: saved.exists() and saved.read_text().count("\n") == ROWS, "the download", 120)
    rejects = [json.loads(line) for line in saved.read_text().splitlines()]
    assert sorted(int(reject["id"]) for reject in rejects) == list(range(3, ROWS + 3))
    assert all("no number" in reject["reason"] for reject in rejects)


def test_a_rollback_says_what_was_left_what_is_live_and_what_comes_next(office, browser):
    ferry = office.ferries["undone"]
    ferry.job["target"]["fields"] = {"n": "keyword"}
    earlier = ferry.run().generation
    del ferry.job["target"]["fields"]
    later = ferry.run().generation
    office.airflow.trigger("undone", mode="rollback").succeeds()
    open_job(browser, office, "undone")
    assert text_of(browser, "#moved") == f"Readers were moved from {later} to {earlier}."
    text_of(
        browser, ".rollback.warn", f"left {later}, and {earlier} is live. It has the job's earlier definition"
    )
    ferry.run("rebuild")
    until(browser, "!document.querySelector('.rollback')")


def test_what_was_mended_is_gone_from_the_page(office):
    airflow, ferry = office.airflow, office.ferries["mended"]
    assert airflow.trigger("mended").wait().state == "failed"
    office.shows("/jobs/mended", "#run .failed", "page_sise")
    del ferry.job["page_sise"]
    write_job(ferry.folder, "mended", ferry.job)

    def is_parsed_anew():
        airflow.parse_again("mended")
        return office.page("/jobs/mended").select("#mended")

    wait_for(is_parsed_anew, "the mended job", 240)
    assert "page_sise" not in str(office.page("/jobs/mended"))
    assert not office.page("/").select("#job-mended.troubled")

    run = airflow.trigger("mended").wait()
    office.shows("/jobs/mended", "#rejects .count", "3")
    office.database.run("UPDATE flawed SET n = id")
    run.clear("verify").succeeds()
    page = office.page("/jobs/mended")
    assert words(page.select_one("#run footer")).startswith("5 read, 5 written, 0 rejected")
    assert not page.select("#rejects")
    assert "nothing is live" not in words(page)


def test_a_rollback_to_an_index_that_was_taken_over_shows_its_name_and_count(office):
    ferry, engine = office.ferries["taken"], open_engine("opensearch")
    name = ferry.job["target"]["name"]
    existing.create(engine, f"{name}_v1")
    existing.load(engine, f"{name}_v1", {"a": "theirs", "b": "theirs"})
    engine.alias(name, f"{name}_v1")
    left = ferry.run(take_over=True).generation
    office.airflow.trigger("taken", mode="rollback").succeeds()
    office.shows("/jobs/taken", ".rollback", f"A rollback left {left}, and {name}_v1 is live.")
    office.shows("/jobs/taken", ".figures dd", f"2{name}_v1")


@pytest.mark.parametrize(("name", "documents", "rejects"), [("sharded", 54, 26), ("guest", 27, 13)])
def test_shards_and_an_index_in_place_show_their_own_figures(office, loaded, name, documents, rejects):
    row = office.shows("/", f"#job-{name} .rejects", str(rejects)).select_one(f"#job-{name}")
    assert words(row.select_one(".documents")) == str(documents)
    assert row.select(".fresh time") and not row.select(".problem")
    page = office.shows(f"/jobs/{name}", "#rejects .count", str(rejects))
    assert [words(label) for label in page.select(".label")] == [
        s["label"] for s in loaded[name].xcom("plan")
    ]
    for link in page.select("a[href*='/rejects']"):
        assert office.get(link["href"].removeprefix("/rowferry")).text.count("\n") == rejects


def test_selected_text_holds_the_page_and_it_says_so(office, browser):
    open_page(browser, office.airflow.address)
    browser.execute_script("getSelection().selectAllChildren(document.querySelector('h1'))")
    until(browser, "document.querySelector('#held').checkVisibility()")
    assert browser.execute_script("return String(getSelection())") == "Rowferry"
    browser.execute_script("getSelection().empty()")
    until(browser, "!document.querySelector('#held').checkVisibility()")


def test_an_unknown_job_gets_a_page_that_leads_back(office, browser):
    browser.get(f"{office.airflow.address}/rowferry/jobs/unknown")
    text_of(browser, ".empty", "There is no such Rowferry job.")
    follow(browser, ".empty a")
    find(browser, ".jobs")


def test_nothing_is_cut_off_on_a_phone(office, browser, failed_rebuild, loaded):
    for path in ("/", "/jobs/sharded", f"/jobs/orders?{urlencode({'run': failed_rebuild.id})}"):
        open_page(browser, office.airflow.address)
        browser.execute_script("document.querySelector('main').remove()")
        # Firefox's window can't be as narrow as what Airflow's navigation leaves of a phone.
        browser.execute_script(
            "frameElement.style.width = '310px'; location = arguments[0]", f"/rowferry{path}"
        )
        find(browser, ".jobs .setback" if path == "/" else "#rejects .button")
        assert browser.execute_script(CUT_OFF) == []


def test_a_user_sees_nothing_of_the_jobs_that_they_may_not_read(office, failed_rebuild, loaded):
    others = set(office.ferries) - {"sharded"}
    for login in ("reader", "lister"):
        page = office.page("/", login)
        assert [words(link) for link in page.select(".name")] == ["sharded"]
        assert words(page.select_one("header p")).startswith("1 job")
        assert not [name for name in others if name in str(page.body)]
        assert "secret of a row" not in str(page)
    assert "secret of a row" in office.get("/jobs/sharded/rejects", "reader").text
    assert office.get("/jobs/sharded", "reader").status_code == 200
    of_orders = urlencode({"run": failed_rebuild.id})
    for part in ("", "/rejects"):
        assert office.get(f"/jobs/sharded{part}?{of_orders}", "reader").status_code == 404
        assert office.get(f"/jobs/sharded{part}", "lister").status_code == 403
        refusals = [office.get(f"/jobs/{name}{part}?{of_orders}", "reader") for name in (*others, "unknown")]
        assert len({(answer.status_code, answer.text) for answer in refusals}) == 1
        assert (refusals[0].status_code, list(refusals[0].json())) == (403, ["detail"])


def test_check_finds_a_role_that_does_not_exist(office, tmp_path):
    for role in ("Reader", "Raeder"):
        rights = {"airflow": {"dag": {"access_control": {role: ["can_read"]}}}}
        write_job(tmp_path, role, office.ferries["leap"].job | rights)
    command = [sys.executable, "-m", "rowferry", "check", "--offline", "--json"]
    env = office.env | {"ROWFERRY_INCLUDE": str(tmp_path)}
    checked = subprocess.run(command, env=env, cwd=ROOT / "plugins", capture_output=True, check=False)
    errors = {finding["job"]: finding["error"] for finding in json.loads(checked.stdout)}
    assert errors["Reader"] is None
    assert "has no role 'Raeder'" in errors["Raeder"]
