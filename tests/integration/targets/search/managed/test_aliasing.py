"""Taking a name over, and aliases that jobs share, under a reader that never pauses."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import requests

from rowferry.cli.output import explained
from rowferry.errors import PermanentError
from tests.support import existing, items
from tests.support.ferry import Ferry

pytestmark = pytest.mark.slow_on_solr
THEIRS = {"a": "theirs", "b": "theirs"}


@contextmanager
def reading(engine, name):
    """Counts each answer: the ids that were found, or the status of a failure."""
    answers, stop, begun = Counter(), threading.Event(), threading.Event()
    is_solr = engine.type == "solr"
    url = engine.url + (f"/solr/{name}/select?q=*:*&rows=99" if is_solr else f"/{name}/_search?size=99")

    def read():
        with requests.Session() as session:
            session.trust_env, session.auth, is_last = False, engine.login, False
            while not is_last:
                is_last, answer = stop.is_set(), session.get(url, timeout=60)
                if answer.ok:
                    hits = answer.json()["response"]["docs"] if is_solr else answer.json()["hits"]["hits"]
                    answers[" ".join(sorted(hit["id" if is_solr else "_id"] for hit in hits))] += 1
                else:
                    answers[answer.status_code] += 1
                begun.set()

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read)
        begun.wait(60)
        try:
            yield answers
        finally:
            stop.set()
        reader.result()


@pytest.fixture
def job(db, ferry):
    items.create(db, 3)
    return ferry.define(items.SYNCED)


def theirs(engine, index):
    existing.create(engine, index)
    existing.load(engine, index, THEIRS)


def kind(job, word, **target):
    name, fields = f"{job.name}_{word}", job.connections.fields
    twin = Ferry(name, job.folder, fields["source"], fields["target"], job.job["target"] | {"name": name})
    source = items.SYNCED | {"columns": ["v"], "where": "id = 1"}
    return twin.define(source, {"id": word + "{id}", "aliases": [f"{job.name}_site"]} | target)


def test_an_alias_is_taken_over_and_given_back(job, engine, name):
    theirs(engine, f"{name}_v1")
    engine.alias(name, f"{name}_v1")
    with reading(engine, name) as answers:
        with pytest.raises(PermanentError, match=r"take_over.*in_place"):
            job.run()
        assert job.run(take_over=True).mode == "rebuild"
        assert (job.run().mode, job.status().previous) == ("sync", f"{name}_v1")
        assert job.run("rollback").generation == f"{name}_v1" == engine.live(name)
        with pytest.raises(PermanentError, match="take_over"):
            job.run()
        job.run(take_over=True)
        job.run("rebuild"), job.run("rebuild")
    assert answers.keys() == {"a b", "1 2 3"}
    assert items.in_index(engine, f"{name}_v1") == THEIRS
    assert len(engine.generations(name)) == 2


def test_an_index_is_taken_over_and_kept_whole(job, engine, name):
    if engine.type == "solr":
        theirs(engine, name)
    else:
        engine.call("PUT", f"/{name}", existing.MAPPING | {"settings": {"number_of_replicas": 0}})
        existing.load(engine, name, THEIRS)
    engine.alias(f"{name}_site", name)
    job.define(items.SYNCED, {"aliases": [f"{name}_site"]})
    with reading(engine, name) as answers:
        job.run(take_over=True)
    # Elasticsearch must delete an index to free its name, and tells the searches in that moment to try again.
    assert answers.keys() - {503 if engine.type == "elasticsearch" else None} == {"a b", "1 2 3"}
    assert engine.documents(f"{name}_site").keys() == {"1", "2", "3"}

    with reading(engine, name) as answers, reading(engine, f"{name}_site") as shared:
        job.run("rebuild")
        job.run("rollback"), job.run("rollback")
    assert answers.keys() == shared.keys() == {"a b", "1 2 3"}
    status = job.status()
    assert (status.generation, status.documents) == (engine.live(name), len(THEIRS))
    assert status.rolled_back_from in engine.generations(name)
    assert "--take-over" in status.problems[0]
    engine.put(name, "c", {"v": "their loader goes on"})
    assert items.in_index(engine, f"{name}_site") == THEIRS | {"c": "their loader goes on"}


@pytest.mark.engines("opensearch")
def test_a_take_over_that_fails_changes_nothing_and_can_be_resumed(job, engine, name, proxy, impatient):
    theirs(engine, name)
    engine.alias(f"{name}_other", name)
    run = job.start(take_over=True).load().verify()
    proxy.rule = lambda request: (400, b"{}") if "/_aliases" in request.path else request.forward()
    with pytest.raises(PermanentError):
        run.publish()
    engine.put(name, "c", {"v": "late"})
    proxy.rule = lambda request: request.forward()
    run.publish()
    assert items.in_index(engine, f"{name}_other") == THEIRS | {"c": "late"}

    job.run("rollback")
    with pytest.raises(PermanentError, match="did not make"):
        run.publish()


@pytest.mark.engines("opensearch")
def test_only_what_was_there_at_planning_is_taken_over(job, engine, name):
    run = job.start(take_over=True).load().verify()
    theirs(engine, name)
    with pytest.raises(PermanentError, match="did not make"):
        run.publish()
    assert items.in_index(engine, name) == THEIRS


@pytest.mark.engines("opensearch")
def test_the_guard_protects_what_is_taken_over(job, engine, name):
    existing.create(engine, f"{name}_v1")
    existing.load(engine, f"{name}_v1", {f"x{n}": "theirs" for n in range(200)})
    engine.alias(name, f"{name}_v1")
    with pytest.raises(PermanentError, match="197 documents, of the 200 that the target held") as refused:
        job.run(take_over=True)
    assert str(refused.value).endswith('run again with {"take_over": true, "allow_shrink": true}.')
    assert explained(refused.value).endswith("run again with --take-over --allow-shrink.")
    job.run(take_over=True, allow_shrink=True)
    assert engine.count(name) == 3


@pytest.mark.engines("opensearch")
def test_another_jobs_name_is_not_taken(job, name):
    job.run()
    with pytest.raises(PermanentError, match=f"belongs to the job '{name}'"):
        kind(job, "x", name=name).run(take_over=True)
    with pytest.raises(PermanentError, match=r"another job's target.name"):
        kind(job, "x", aliases=[name]).run()


def test_each_jobs_part_of_a_shared_alias_moves_with_its_own(job, engine, name):
    jobs, site = [kind(job, "film"), kind(job, "actor")], f"{name}_site"
    with ThreadPoolExecutor() as pool:
        runs = [each.start().load().verify() for each in jobs]
        list(pool.map(lambda run: run.publish(), runs))
        with reading(engine, site) as answers:
            runs = [each.start("rebuild").load().verify() for each in jobs]
            list(pool.map(lambda run: run.publish(), runs))
            jobs[0].run("rollback")
            jobs[1].run("rebuild")
    assert answers.keys() == {"actor1 film1"}

    assert kind(job, "film", aliases=[f"{name}_new"]).run().mode == "sync"
    assert (list(engine.documents(site)), list(engine.documents(f"{name}_new"))) == (["actor1"], ["film1"])
    if engine.type == "solr":
        engine.unalias(site)
    else:
        engine.call("DELETE", f"/{name}_*/_alias/{site}")
    assert f"The alias '{site}' does not lead to" in jobs[1].status().problems[0]
    assert (jobs[1].run().mode, list(engine.documents(site))) == ("sync", ["actor1"])


def test_a_shared_alias_hides_no_index(job, engine, name):
    engine.create(f"{name}_site")
    with pytest.raises(PermanentError, match="which is an index"):
        kind(job, "film").run()


@pytest.mark.engines("opensearch")
def test_a_filter_moves_with_the_alias_and_other_aliases_are_named(job, engine, name, caplog):
    theirs(engine, f"{name}_v1")
    engine.call("PUT", f"/{name}_v1/_alias/{name}", {"filter": {"ids": {"values": ["a", "1"]}}})
    engine.alias(f"{name}_other", f"{name}_v1")
    job.run(take_over=True)
    assert f"The alias '{name}_other' stays with the old index" in caplog.text
    job.run("rebuild")
    assert list(engine.documents(name)) == ["1"]


@pytest.mark.engines("solr")
def test_a_hidden_collection_can_be_deleted_as_the_manual_says(job, engine, name):
    theirs(engine, name)
    job.define(items.SYNCED, {"aliases": [f"{name}_site"]}).run(take_over=True)
    job.define(items.SYNCED).run()
    engine.admin("DELETE", name=name)
    assert (engine.count(name), name in engine.indexes(name)) == (3, False)
    with pytest.raises(PermanentError, match="no earlier generation"):
        job.run("rollback")
