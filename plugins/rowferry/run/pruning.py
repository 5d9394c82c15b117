"""Which unpublished generations no run will ever publish."""

import logging
from datetime import UTC, datetime, timedelta

from rowferry.run.messages import Run
from rowferry.run.route import Route
from rowferry.state import Generation

log = logging.getLogger(__name__)

# For work whose run can't be asked about, such as that of another Airflow or of a command line.
UNKNOWN_RUN_PATIENCE = timedelta(days=1)


def prune(route: Route, run: Run) -> None:
    """Only for a run that is not building a generation at this moment."""
    live = route.target.live()
    published_at = live.state.report.finished_at if live and live.state.report else None

    def is_abandoned(generation: Generation) -> bool:
        state = generation.state
        if state.built_by == run.id:
            return True
        if (has_ended := run.has_ended(state.built_by)) is not None:
            return has_ended
        # Once something else was published, its own publish would be refused.
        is_superseded = published_at is not None and state.created_at < published_at
        return is_superseded and datetime.now(UTC) - state.created_at > UNKNOWN_RUN_PATIENCE

    for name in route.target.prune(is_abandoned):
        log.info("Deleted the old generation %s.", name)


def may_still_run(token: str) -> bool:
    return token >= f"{datetime.now(UTC) - UNKNOWN_RUN_PATIENCE:%Y%m%d%H%M%S}"
