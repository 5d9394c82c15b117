"""The pages in flight, against a seeded simulation of an engine that several splits share."""

import math
import random
from dataclasses import dataclass, field

import pytest

from rowferry.job.loader import parse_job
from rowferry.run.loading.window import Window

TICK = 0.04


@dataclass
class Engine:
    cores: int
    # In seconds: a page's work on one core, and its way there and back.
    work: float = 0.5
    distance: float = 0.0
    # The share of CPU that is lost with each doubling of the requests beyond the cores, as on Solr.
    waste: float = 0.11
    # How many times heavier the last page is than the first.
    growth: float = 1.0

    def speed(self, requests):
        crowding = max(1, requests / self.cores)
        return 1 / crowding / (1 + self.waste) ** math.log2(crowding)


@dataclass
class Split:
    window: Window
    ready_at: float
    left: int
    # For each page in flight, when it began, the work that is left, and when it was last worked on.
    pages: list = field(default_factory=list)


def window_of(splits, type="solr", usual=2, cores=None, **more):
    ends = {"source": {"conn_id": "a", "table": "t"}, "target": {"type": type, "conn_id": "b", "name": "n"}}
    return Window.of_split(parse_job(ends | more, "job"), splits, usual, cores)


def seconds_for(engine, windows, seed, pages=100):
    """Send the pages as `mend_pages` does. A page takes 50 ms to read, and one in 15 meets a flush."""
    chance = random.Random(seed)
    now = began = chance.uniform(0, 100)
    splits = [Split(window, now + chance.uniform(0, 2), pages) for window in windows]
    while any(split.left or split.pages for split in splits):
        now += TICK
        working = [p for s in splits for p in s.pages if p["work"] > 0 and now > p["began"] + engine.distance]
        for page in working:
            page["work"] -= TICK * engine.speed(len(working))
            page["ended"] = now
        for split in splits:
            while split.pages and split.pages[0]["work"] <= 0:
                page = split.pages.pop(0)
                split.window.note(page["began"], page["ended"], 2000)
            if split.left and now >= split.ready_at:
                free = split.window.places(now) - len(split.pages)
                if free > 1 or (free == 1 and not split.window.rest(now)):
                    weight = engine.growth ** (1 - split.left / pages) * chance.lognormvariate(0, 0.15)
                    weight *= 3 if chance.random() < 1 / 15 else 1
                    split.pages.append({"began": now, "work": engine.work * weight})
                    split.left, split.ready_at = split.left - 1, now + 0.05
    return now - began


def times_as_fast(engine, splits=4, running=None, type="solr", seeds=2, pages=100):
    """Compare with two pages in flight for each split."""

    def total(make):
        windows = ([make() for _ in range(running or splits)] for _ in range(seeds))
        return sum(seconds_for(engine, each, seed, pages) for seed, each in enumerate(windows))

    return total(lambda: Window(2)) / total(lambda: window_of(splits, type))


@pytest.mark.parametrize(
    ("simulated", "run", "at_least"),
    [
        pytest.param(Engine(2), {"pages": 250}, 1.02, id="a small Solr"),
        pytest.param(Engine(2, waste=0), {"type": "elasticsearch"}, 0.99, id="a small Elasticsearch"),
        pytest.param(Engine(8), {}, 0.99, id="one that two for each split just fill"),
        pytest.param(Engine(32), {}, 1.2, id="a large one"),
        pytest.param(Engine(32, growth=4), {}, 1.2, id="documents that get heavier"),
        pytest.param(Engine(4, work=0.1, distance=0.6), {}, 1.2, id="a distant one"),
        # Trying a third page in flight wastes a little there.
        pytest.param(Engine(2), {"running": 1}, 0.94, id="a split that has a small Solr to itself"),
    ],
)
def test_the_speed_beside_two_in_flight(simulated, run, at_least):
    assert times_as_fast(simulated, **run) >= at_least


@pytest.mark.parametrize(
    ("splits", "cores", "places"), [(4, 2, 1), (4, 4, 2), (4, 64, 2), (1, 1, 2), (4, None, 2)]
)
def test_it_starts_with_what_fills_the_engines_cores_and_no_more_than_usual(splits, cores, places):
    assert window_of(splits, cores=cores).places(0) == places


def test_a_split_of_a_full_solr_keeps_less_than_one_page_in_flight():
    window = window_of(8, airflow={"tasks": {"max_active_tis_per_dagrun": 8}})
    for second in range(4, 101):
        # The answers of the second halves take twice as long.
        window.note(second - (3 if (second - 2) % 10 >= 5 else 1.5), second, 2000)
    assert window.places(100.3) == 1
    assert window.rest(100.3) > 0
    assert window.rest(-5000) == 0


@pytest.mark.parametrize(
    "window", [{"usual": 1}, {"transform": [{"embed": {"fields": ["a"], "into": "v", "model": "m"}}]}]
)
def test_the_window_is_fixed_for_a_writer_of_one_page_at_a_time_and_for_a_model(window):
    fixed = window_of(4, **window)
    seconds_for(Engine(32), [fixed], seed=0, pages=50)
    assert {fixed.places(2.0), fixed.places(7.0), fixed.max_places} == {window.get("usual", 2)}
