"""Pauses a follower's DAG that was told to drain.

A drain waits for the DAG's run to end. A follower's run has no end, and Airflow tells no task of a drain.
"""

import asyncio
import logging
from typing import Any

from rowferry.airflow.task_keys import FOLLOWER_TAGS

log = logging.getLogger(__name__)


class PauseDrainingFollowers:
    """A middleware of the API server, which acts after each request that may have changed a DAG's state."""

    def __init__(self, app: Any) -> None:
        self._app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await self._app(scope, receive, send)
        if scope.get("method") == "PATCH" and "/api/v2/dags" in scope["path"]:
            try:
                await asyncio.to_thread(_pause_draining_followers)
            except Exception:
                log.exception("Can't stop the followers that are draining. Pause their DAGs.")


def _pause_draining_followers() -> None:
    from airflow.models.dag import DagModel
    from airflow.utils.session import create_session
    from airflow.utils.state import DagSchedulingState
    from sqlalchemy import select

    from rowferry.job.model import FOLLOW_SUFFIX

    draining = select(DagModel).where(DagModel.is_draining, DagModel.dag_id.endswith(FOLLOW_SUFFIX))
    with create_session(scoped=False) as session:
        for dag in session.scalars(draining).all():
            if {tag.name for tag in dag.tags} >= FOLLOWER_TAGS:
                dag.set_scheduling_state(DagSchedulingState.PAUSED)
