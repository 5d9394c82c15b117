"""The follower's faults that take several steps. They strike one job, and the other must not notice."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

from dev.airflow_api import wait_for
from dev.chaos import shop
from dev.chaos.faults import Kind
from dev.chaos.inspector import Inspector
from dev.chaos.site import Site
from dev.chaos.stamps import Stamper, Subject, numbers_of
from rowferry.inspect.status import Status

STEP_SECONDS, PAUSE_SECONDS = 300, 0.5
# The products that a mass delete takes from the job.
_MOST = "id > 0 AND MOD(id, 5) > 0"


def until(condition: Callable[[], object], what: str) -> None:
    """Asks seldom, since each condition reads the target."""

    def is_met() -> object:
        time.sleep(PAUSE_SECONDS)
        return condition()

    wait_for(is_met, what, STEP_SECONDS)


def catch_up(site: Site) -> None:
    now = datetime.now(UTC)
    until(lambda: (site.ferry().status().fresh_as_of or now) > now, f"{site.name} to be fresh")


class Scenes:
    """`kill` ends the follower's process, and `cut` its connections to the source."""

    def __init__(
        self,
        site: Site,
        stamper: Stamper,
        inspector: Inspector,
        other: Site,
        kill: Callable[[], object],
        cut: Callable[[], object],
    ) -> None:
        self._site, self._stamper, self._inspector, self._other = site, stamper, inspector, other
        self._kill, self._edits = kill, 0
        self._scenes: dict[Kind, Callable[[], object]] = {
            Kind.KILL_IN_FAN_OUT: partial(self._amid, Subject.BRAND, kill),
            Kind.KILL_IN_TRANSACTION: partial(self._amid, Subject.ALL, kill),
            Kind.CUT_IN_FAN_OUT: partial(self._amid, Subject.BRAND, cut),
            Kind.CUT_IN_TRANSACTION: partial(self._amid, Subject.ALL, cut),
            Kind.ROTATE_LOG: partial(self._amid, Subject.ALL, site.database.rotate_log),
            Kind.EDIT_SETTING: partial(self._amid, Subject.BRAND, self._edit_setting),
            Kind.BREAK_FILE: self._break_file,
            Kind.EDIT_DEFINITION: self._edit_definition,
            Kind.ROLL_BACK: self._roll_back,
            Kind.ROLL_BACK_EDIT: self._roll_back_edit,
            Kind.UNDO_MASS_DELETE: partial(self._delete_most, is_allowed=False),
            Kind.ALLOW_MASS_DELETE: partial(self._delete_most, is_allowed=True),
            Kind.CUT_OFF_TARGET: self._cut_off_target,
        }

    def play(self, kind: Kind) -> None:
        self._scenes[kind]()

    def _amid(self, subject: Subject, strike: Callable[[], object]) -> None:
        """Strike when some of a large change has arrived, and some has not."""
        number = self._stamper.stamp(subject).number

        def is_under_way() -> bool:
            nonlocal number
            has_it = {one >= number for one in numbers_of(subject, self._site.stamped()).values()}
            if False not in has_it:
                number = self._stamper.stamp(subject).number
            return len(has_it) == 2

        until(is_under_way, f"a part of the stamp '{subject}'")
        strike()

    def _edit_setting(self) -> None:
        self._edits += 1
        self._save(self._site.job | {"page_size": 50 + self._edits})

    def _break_file(self) -> None:
        site = self._site
        shop.write_job(site.include, site.name, site.job | {"typo": True})
        until(lambda: "typo" in (self._status().health.reason or ""), "word of the broken file")
        self._deliver_a_small_change()
        self._kill()
        self._deliver_a_small_change()
        self._save(site.job)
        until(lambda: "typo" not in (self._status().health.reason or ""), "the mended file to be taken")

    def _edit_definition(self) -> None:
        """The documents stay as they are, so that plain SQL still tells what is right."""
        self._edits += 1
        self._rebuild_for(where=f"status = 'active' AND id <> {10**9 + self._edits}")

    def _roll_back(self) -> None:
        self._site.ferry().run("rebuild")
        self._deliver_a_small_change()
        self._amid(Subject.BRAND, partial(self._site.ferry().run, "rollback"))
        self._deliver_a_small_change()

    def _roll_back_edit(self) -> None:
        site, job, live = self._site, self._site.job, self._site.live()
        self._rebuild_for(columns=[*job["source"]["columns"], {"edition": "2"}])
        self._deliver_a_small_change()
        self._amid(Subject.BRAND, partial(site.ferry().run, "rollback"))
        catch_up(site)
        edited = [id for id, document in site.documents().items() if "edition" in document]
        self._inspector.require("documents of a definition that was rolled back", edited)
        if site.live() != live:
            self._inspector.violate(f"{site.live()} is live after a rollback to {live}")
        self._save(job)

    def _delete_most(self, *, is_allowed: bool) -> None:
        site, before = self._site, len(self._site.stamped())
        self._stamper.commit(f"UPDATE product SET status = 'hidden' WHERE {_MOST}")
        until(lambda: self._status().health.holds_deletions, "the guard's refusal")
        self._deliver_a_small_change()
        if (left := len(site.stamped())) < before / 2:
            self._inspector.violate(f"the guard refused, and yet only {left} of {before} documents are left")
        if is_allowed:
            site.ferry().run("sync", allow_shrink=True)
            until(lambda: len(site.stamped()) < before / 2, "the deletions")
            catch_up(site)
        self._stamper.commit(f"UPDATE product SET status = 'active' WHERE {_MOST}")
        until(lambda: not self._status().health.holds_deletions, "the end of the hold")
        catch_up(site)

    def _cut_off_target(self) -> None:
        proxy, rule = self._site.proxy, self._site.proxy.rule
        self._amid(Subject.BRAND, partial(setattr, proxy, "rule", lambda _: None))
        try:
            catch_up(self._other)
        finally:
            proxy.rule = rule

    def _rebuild_for(self, **source: object) -> None:
        """Edit the job's source, and wait for the rebuild that the follower asks for."""
        site = self._site
        before = self._definition()
        self._save(site.job | {"source": site.job["source"] | source})
        self._deliver_a_small_change()
        until(lambda: self._definition() not in (before, None), "the rebuild")
        catch_up(site)

    def _deliver_a_small_change(self) -> None:
        def has_arrived() -> bool:
            return max(numbers_of(Subject.PRODUCT, self._site.stamped()).values(), default=0) >= number

        number = self._stamper.stamp(Subject.PRODUCT).number
        until(has_arrived, "a small change")

    def _save(self, job: dict[str, Any]) -> None:
        self._site.job = job
        shop.write_job(self._site.include, self._site.name, job)

    def _definition(self) -> object:
        live = self._site.ferry().live()
        return live and live.position and live.position.definition

    def _status(self) -> Status:
        status: Status = self._site.ferry().status()
        return status
