"""Pages stay in order while the number in flight changes."""

import itertools

import pytest

from rowferry.run.loading.window import Window


@pytest.mark.engines("opensearch")
def test_the_checkpoint_moves_in_order_with_any_size_of_the_window(db, ferry, engine, name, monkeypatch):
    sizes, rests, rest = itertools.cycle([4.0] * 12 + [0.6] * 12), [], Window.rest
    monkeypatch.setattr(Window, "_size", lambda *_: next(sizes))
    monkeypatch.setattr(Window, "rest", lambda *given: (rests.append(1), rest(*given))[1])
    db.run("CREATE TABLE t (id INT PRIMARY KEY)")
    db.fill("t", 200)
    run, cursors = ferry.define("t", page_size=10).start("rebuild"), []
    monkeypatch.setattr("rowferry.run.loading.checkpoint.SECONDS_BETWEEN_SAVES", 0)
    run.load(on_progress=lambda _: cursors.append(int(run.stores[0].value["cursor"][0])))
    assert cursors == list(range(10, 201, 10))
    assert rests
    assert run.verify().publish().total.mended == 0
    assert len(engine.documents(name)) == 200
