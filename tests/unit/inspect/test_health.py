"""The verdict, from stored facts."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from rowferry.inspect.health import judge
from rowferry.job.model import Job
from rowferry.model.modes import Mode
from rowferry.model.stats import AuditStats
from rowferry.state.records import Follower, Outcome, Position

FOLLOWED = Job.model_construct(follow=True)


def ago(seconds):
    return datetime.now(UTC) - timedelta(seconds=seconds)


def stored(seen=1, lag=0.2, replica_lag=0.0, **facts):
    """A position that is a minute old, with a heartbeat."""
    heartbeat = Follower(ago(seen), lag, **facts)
    return Position(
        as_of=ago(60),
        reconciled_at=ago(99),
        token="t",
        source={},
        replica_lag=replica_lag,
        follower=heartbeat,
    )


@pytest.mark.parametrize(
    ("facts", "summary", "says", "is_healthy"),
    [
        ({}, "following, 0.2 s behind", None, True),
        ({"queued": 4000}, "following, 0.2 s behind, 4,000 queued", None, True),
        ({"lag": 12, "queued": 4000}, "behind by 12.0 s, 4,000 queued", None, True),
        ({"replica_lag": 30}, "behind by 30.0 s", None, True),
        ({"replica_lag": None}, "behind", "Start its replication", True),
        ({"blocked": "MySQL is down."}, "waiting", "MySQL is down.", False),
        ({"held": "Set allow_shrink."}, "waiting", "Set allow_shrink.", False),
        ({"gap": "the log was purged"}, "waiting", "since the log was purged", True),
        ({"outdated": "Rebuild."}, "waiting", "Rebuild.", True),
        ({"has_stopped": True}, "stopped", "unpause the DAG films.follow", True),
        (
            {"has_stopped": True, "seen": 999, "failure": "No.", "blocked": "No."},
            "stopped",
            "stopped at",
            True,
        ),
        ({"has_stopped": True, "held": "Set allow_shrink."}, "stopped", "stopped at", False),
        ({"failure": "The table is gone."}, "failed", "The table is gone.", False),
        ({"seen": 26}, "failed", "silent since", False),
    ],
)
def test_the_followers_state(facts, summary, says, is_healthy):
    health = judge("films", FOLLOWED, stored(**facts))
    assert (health.summary, health.is_healthy) == (summary, is_healthy)
    assert says in health.reason if says else health.reason is None


@pytest.mark.parametrize(
    "facts",
    [{"has_stopped": True}, {"seen": 26}, {"failure": "x"}, {"blocked": "x"}, {"held": "x"}, {"gap": "x"}],
)
def test_the_lag_of_a_follower_that_does_not_deliver_is_the_age_of_its_position(facts):
    assert judge("films", FOLLOWED, stored(lag=0.0, replica_lag=10, **facts)).lag_seconds >= 70


def test_a_job_that_polls_is_behind_only_after_its_interval():
    polls = Job.model_construct(follow=timedelta(minutes=1))
    assert [judge("films", polls, stored(lag=lag)).follower for lag in (64, 66)] == ["following", "behind"]


def test_a_follower_that_never_ran_is_stopped_if_the_job_wants_one():
    position = replace(stored(), follower=None)
    shared = judge("films", Job.model_construct(follow=True, follower="shop"), position)
    assert (shared.follower, shared.is_healthy) == ("stopped", True)
    assert "the DAG shop.follow, or run `rowferry follow films`" in shared.reason
    assert judge("films", Job.model_construct(), position).follower is None


def test_freshness_is_that_of_the_position_less_the_replicas_lag_once():
    position, watermark = stored(replica_lag=30), ago(500)
    assert judge("films", FOLLOWED, position).fresh_as_of == position.as_of - timedelta(seconds=30)
    assert judge("films", FOLLOWED, replace(position, source=watermark.isoformat())).fresh_as_of == watermark
    unknown = judge("films", FOLLOWED, stored(replica_lag=None))
    assert (unknown.fresh_as_of, unknown.lag_seconds) == (None, None)


@pytest.mark.parametrize(
    ("stale", "seconds", "is_held"), [(None, 5, False), (None, 50, True), ("Not caught up.", 5, True)]
)
def test_only_a_run_that_began_later_lets_a_stopped_followers_deletions_go(stale, seconds, is_held):
    outcome = Outcome(
        mode=Mode.ROLLBACK,
        stale=stale,
        run="r",
        generation="g",
        finished_at=ago(0),
        seconds=seconds,
        splits=1,
        total=AuditStats(),
    )
    position = replace(stored(seen=20, has_stopped=True, held="Held."), outcome=outcome)
    assert judge("films", FOLLOWED, position).holds_deletions is is_held
