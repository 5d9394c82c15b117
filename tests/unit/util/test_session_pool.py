"""The pool's order, its limit, and what it closes."""

import threading
from concurrent.futures import ThreadPoolExecutor

from rowferry.util import session_pool
from rowferry.util.session_pool import SessionPool
from tests.support.replication import wait_until

NEVER = 3600


class Connection:
    is_closed = False

    def close(self):
        self.is_closed = True


def in_a_thread(call):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()


def test_waiters_are_served_in_order():
    lender, served = SessionPool(1, NEVER).lender("a"), []
    first, connection = lender.borrow(), Connection()

    def borrow(number):
        loan = lender.borrow()
        served.append((number, loan.connection))
        lender.give_back(loan, loan.connection)

    threads = [threading.Thread(target=borrow, args=(number,)) for number in range(5)]
    for waiting, thread in enumerate(threads, 1):
        thread.start()
        wait_until(lambda waiting=waiting: len(lender._waiters) == waiting)
    lender.give_back(first, connection)
    borrow("late")
    for thread in threads:
        thread.join()
    assert served == [(number, connection) for number in (0, 1, 2, 3, 4, "late")]


def test_an_overdue_loan_holds_up_nobody_and_its_connection_is_surplus():
    lender = SessionPool(1, 0.01).lender("a")
    slow, quick = lender.borrow(), in_a_thread(lender.borrow)
    lender.give_back(quick, kept := Connection())
    lender.give_back(slow, surplus := Connection())
    assert (kept.is_closed, surplus.is_closed, lender.borrow().connection) == (False, True, kept)


def test_nobody_waits_for_another_server_or_for_itself():
    pool = SessionPool(1, NEVER)
    held = pool.lender("a").borrow()
    assert in_a_thread(pool.lender("b").borrow).connection is None
    assert pool.lender("a").borrow() is not held


def test_a_connection_that_was_idle_for_long_is_not_lent(monkeypatch):
    monkeypatch.setattr(session_pool, "IDLE_SECONDS", 0)
    lender = SessionPool().lender("a")
    lender.give_back(lender.borrow(), old := Connection())
    assert (lender.borrow().connection, old.is_closed) == (None, True)


def test_closing_frees_the_waiters_and_closes_every_connection():
    pool = SessionPool(1, NEVER)
    busy, quiet = pool.lender("a"), pool.lender("b")
    quiet.give_back(quiet.borrow(), idle := Connection())
    held = busy.borrow()
    with ThreadPoolExecutor(1) as thread:
        waiter = thread.submit(busy.borrow)
        wait_until(lambda: busy._waiters)
        pool.close()
        assert waiter.result().connection is None
    busy.give_back(held, returned := Connection())
    assert idle.is_closed
    assert returned.is_closed
