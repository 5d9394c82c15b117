"""The page inside Airflow's UI, in Firefox."""

import pytest

from dev.airflow_api import wait_for
from tests.system.page.browser import find, firefox, follow, log_in, open_page, text_of, until
from tests.system.page.site import MARKUP

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def logged_in(site):
    with firefox() as browser:
        log_in(browser, site.airflow.address, site.password)
        yield browser


@pytest.fixture
def browser(site, logged_in):
    open_page(logged_in, site.airflow.address)
    return logged_in


def test_a_job_opens_from_the_list_and_its_text_stays_text(browser):
    follow(browser, "#job-films .name")
    assert MARKUP in until(browser, "document.querySelector('#rejects')?.innerText")
    assert browser.execute_script("return document.images.length") == 0
    assert until(browser, "document.querySelector('.progress rect + rect').getBBox().width") > 100


def test_the_theme_follows_airflows_without_a_reload(browser):
    for theme, colour in {"dark": "rgb(11, 18, 32)", "light": "rgb(255, 255, 255)"}.items():
        # What Airflow hears when the theme is chosen in another tab.
        browser.execute_script("localStorage.setItem('theme', arguments[0])", theme)
        assert until(browser, f"getComputedStyle(document.body).backgroundColor == '{colour}'")


def test_a_running_split_advances_without_a_reload_and_only_airflow_is_asked(site, browser):
    follow(browser, "#job-slow .name")
    find(browser, "#run")
    browser.execute_script(
        "window.refused = []; addEventListener('securitypolicyviolation', (one) => refused.push(one.type))"
    )
    run = site.airflow.trigger("slow")
    read = "parseInt(document.querySelector('.splits tr:has(.running) .read')?.innerText)"
    assert until(browser, f"{read} > {until(browser, read)}")
    asked = until(browser, "performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert all(address.startswith(f"{site.airflow.address}/rowferry/") for address in asked)
    run.succeeds()
    ended = until(
        browser, "document.querySelector('#run h2').innerText == 'Rebuild success' && document.body.innerText"
    )
    assert "nothing is live" not in ended
    assert browser.execute_script("return refused") == []


@pytest.mark.parametrize("button", ["drain-dag", "pause-dag-now"])
def test_either_button_of_the_pause_dialog_stops_the_follower_and_the_page_says_so(site, browser, button):
    airflow, dag = site.airflow, "shop.follow"
    site.followed.run()
    # After a run has ended in a pause, Airflow starts no other until it has parsed the DAG again.
    wait_for(lambda: not airflow.runs(dag, state="running"), "the earlier run's end")
    airflow.parse_again(dag)
    airflow.unpause(dag)
    wait_for(lambda: airflow.runs(dag, state="running"), "the follower's run")
    text_of(browser, "#job-followed .follower.success", "following")
    (run,) = airflow.runs(dag, state="running")

    follow(browser, "#job-followed .follower-dag a")
    browser.switch_to.default_content()
    find(browser, "[data-testid=toggle-pause]").click()
    follow(browser, f"[data-testid={button}]")
    wait_for(lambda: run.task("follow")["state"] == "success", "the follower's end", 120)

    open_page(browser, airflow.address)
    assert text_of(browser, "#job-followed.troubled .follower.warn") == "stopped"
    text_of(browser, "#job-followed .follower-dag", f"{dag} is paused")


def test_a_link_leads_to_the_dag_and_its_documentation(browser):
    follow(browser, "#job-silent .name")
    follow(browser, ".button")
    browser.switch_to.default_content()
    assert until(browser, "location.pathname == '/dags/silent' && !document.querySelector('iframe')")
    find(browser, "[data-testid=markdown-button]").click()
    assert MARKUP in until(browser, "document.querySelector('[role=dialog]:has(code)')?.innerText")
