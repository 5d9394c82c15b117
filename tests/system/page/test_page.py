"""The page as a real Airflow serves it."""

import json
import re
from urllib.parse import urlencode

import pytest

from tests.support.following import Following
from tests.system.page.site import ENGINE_PASSWORD, MARKUP, REJECTED, ROWS, words

PAGES = ["/", "/jobs/films", "/jobs/refused", "/jobs/silent", "/jobs/broken"]


def test_the_navigation_has_one_entry_that_leads_to_the_page(site):
    (plugin,) = [one for one in site.airflow.call("GET", "/plugins")["plugins"] if one["name"] == "rowferry"]
    assert [(view["destination"], view["href"]) for view in plugin["external_views"]] == [
        ("nav", "rowferry/")
    ]
    assert site.airflow.call("GET", "/plugins/importErrors")["import_errors"] == []


@pytest.mark.parametrize("path", [*PAGES, "/jobs/films/rejects", "/jobs/unknown", "/jobs/films?run=unknown"])
def test_an_anonymous_request_gets_nothing(site, path):
    answer = site.request("GET", f"/rowferry{path}")
    assert (answer.status_code, answer.json()) == (401, {"detail": "Not authenticated"})
    answer = site.request("GET", f"/rowferry{path}", cookies={"_token": "expired-long-ago"})
    assert (answer.status_code, answer.json()) == (403, {"detail": "Invalid JWT token"})


@pytest.mark.parametrize("path", ["/docs", "/openapi.json"])
def test_there_is_no_address_without_a_login(site, path):
    assert site.request("GET", f"/rowferry{path}").status_code == 404


def test_a_user_sees_only_the_dags_that_they_may_read(site):
    page = site.page("/", "guest")
    assert [words(link) for link in page.select(".name")] == [
        "broken",
        "followed",
        "refused",
        "silent",
        "slow",
    ]
    assert "films" not in str(page)
    assert site.get("/jobs/films", "guest").status_code == 403
    assert site.get("/jobs/slow", "guest").status_code == 200


def test_a_run_needs_the_right_to_read_xcoms(site):
    assert site.get("/jobs/refused", "guest").status_code == 403


def test_a_job_shows_freshness_documents_and_its_last_run(site):
    row = site.shows("/", "#job-films .rejects", str(REJECTED)).select_one("#job-films")
    assert words(row.select_one(".documents")) == str(ROWS - REJECTED)
    assert words(row.select_one(".last")).startswith("success rebuild")
    (run,) = site.airflow.runs("films")
    watermark = run.xcom("plan", key="plan")["position"]
    assert row.select_one(".fresh time")["datetime"][:19] == watermark[:19].replace(" ", "T")


def test_a_job_without_the_log_says_what_no_sync_sees(site):
    site.shows("/", "#job-films .unseen", "what a sync can see")
    assert "No sync sees rows deleted from film" in words(site.page("/jobs/films").select_one("#unseen"))


@pytest.mark.slow
def test_a_follower_shows_its_lag_and_one_that_is_missing_is_flagged(site):
    ferry = site.followed
    ferry.run()
    link = site.shows("/", "#job-followed .follower", "stopped").select_one("#job-followed .follower-dag a")
    assert (words(link.parent), link["href"]) == ("The DAG shop.follow is paused.", "/dags/shop.follow")
    with Following(ferry):
        page = site.shows("/", "#job-followed .follower.success", "following")
    assert re.fullmatch(r"following, [\d.]+ s behind", words(page.select_one("#job-followed .follower")))
    assert not page.select("#job-followed .unseen")


def test_a_run_shows_each_split_with_progress_and_rate(site):
    (run,) = site.airflow.runs("films")
    rows = site.page(f"/jobs/films?{urlencode({'run': run.id})}").select(".splits tbody tr")
    assert [row.select_one(".label a")["title"] for row in rows] == [s["label"] for s in run.xcom("plan")]
    for number, row in enumerate(rows):
        stats = run.xcom("load", number)["tally"]
        assert words(row.select_one(".read")) == str(stats["read"])
        assert words(row.select_one("td.rate")) == f"{stats['read'] / stats['seconds']:,.0f}"
        assert row.select_one(".progress svg")["aria-label"] == "100%"


def test_rejects_are_grouped_by_reason(site):
    page = site.shows("/jobs/films", "#rejects .count", str(REJECTED))
    (group,) = page.select("#rejects tr")
    assert words(group.select_one(".reason")).startswith("'minutes' can't be of type long: its value is …")
    assert f"{MARKUP}4" in words(group.select_one(".example"))
    assert [words(id) for id in group.select("code")] == [f"{n:03}{MARKUP}" for n in range(4, 81, 4)]


def test_the_page_opens_while_engines_are_down(site):
    page = site.shows("/", "#job-refused .problem", "Can't reach")
    assert words(page.select_one("#job-refused .last")).startswith("failed")
    assert re.search(
        "waiting for the engine|does not answer|timed out", words(page.select_one("#job-silent"))
    )


@pytest.mark.slow
def test_when_an_engine_goes_down_its_job_shows_airflows_record(site, monkeypatch):
    monkeypatch.setattr(site.proxy, "rule", lambda request: None)
    row = site.shows("/", "#job-films .problem", "Can't reach").select_one("#job-films")
    assert "by Airflow's record" in words(row.select_one(".fresh:has(time)"))
    assert words(row.select_one(".documents")) == str(ROWS - REJECTED)
    site.shows("/jobs/films", "#rejects header", f"A sample: 10 of this run's {REJECTED}.")
    monkeypatch.undo()
    site.shows("/", "#job-films .rejects", str(REJECTED))


def test_a_failed_run_gives_the_reason_and_links_to_the_log(site):
    notice = site.page("/jobs/refused").select_one("#run .notice")
    assert "Can't reach" in words(notice.select_one(".reason"))
    assert notice.select_one("a")["href"].endswith("/tasks/plan")


def test_all_rejects_download(site):
    site.shows("/", "#job-films .rejects", str(REJECTED))
    ids = [json.loads(line)["id"] for line in site.get("/jobs/films/rejects").text.splitlines()]
    assert sorted(ids) == [f"{n:03}{MARKUP}" for n in range(4, ROWS + 1, 4)]
    assert site.get("/jobs/films/rejects", "guest").status_code == 403


@pytest.mark.parametrize("path", ["/", "/jobs/films", "/jobs/silent", "/jobs/broken"])
def test_text_stays_text(site, path):
    page = site.page(path)
    assert MARKUP in page.select_one("main").get_text()
    assert not page.select("img")


@pytest.mark.parametrize("path", PAGES)
def test_no_other_host_and_no_secret_is_named(site, path):
    answer, page = site.get(path), site.page(path)
    assert answer.headers["Content-Security-Policy"].startswith("default-src 'none';")
    assert not page.select("[src], link")
    assert all(re.match("/[^/]", link["href"]) for link in page.select("[href]"))
    assert ENGINE_PASSWORD not in answer.text


def test_a_refresh_brings_nothing_that_the_open_pages_policy_would_refuse(site):
    login = {"_token": site.token("admin")}
    answer = site.request("GET", "/rowferry/", cookies=login, headers={"Rowferry-Refresh": "1"})
    assert 'id="job-films"' in answer.text
    assert not re.search("<style|<script| style=", answer.text)


def test_connections_can_be_tested(site):
    assert json.loads(site.airflow.page("/ui/config"))["test_connection"] == "Enabled"


@pytest.mark.parametrize("path", ["/jobs/unknown", "/jobs/films?run=unknown"])
def test_what_does_not_exist_is_not_found(site, path):
    assert site.get(path).status_code == 404
