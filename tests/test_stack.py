import socket
import sys
from dataclasses import replace

import pytest

from dev import stack
from dev.stack import lifecycle, ports
from dev.stack.service import Service

BROKEN = Service(
    name="test-broken",
    processes={"server": [sys.executable, "-c", "raise SystemExit('the disk is full')"]},
    ports=[],
    healthy=lambda: False,
)


def test_a_port_in_use_is_named_with_the_cure():
    with socket.create_server((ports.HOST, 0)) as other_program:
        taken = other_program.getsockname()[1]
        with pytest.raises(stack.StackError, match=rf"port {taken} .* in use .* delete \.dev/first-port"):
            lifecycle.ensure_running(replace(BROKEN, ports=[taken]))


def test_a_server_that_dies_while_starting_shows_its_log():
    with pytest.raises(stack.StackError, match=r"(?s)stopped while starting.*the disk is full"):
        lifecycle.ensure_running(BROKEN)
    assert BROKEN.name not in stack.running()


def test_two_checkouts_share_no_port(tmp_path):
    first = {ports.port(name, tmp_path / "first") for name in ports.NAMES}
    # Two paths can hash to one block; the checkout that is running keeps it.
    with socket.create_server((ports.HOST, min(first))):
        second = {ports.port(name, tmp_path / "second") for name in ports.NAMES}
        assert ports.port("supervisor", tmp_path / "first") == min(first)
    assert len(first) == len(second) == len(ports.NAMES)
    assert first.isdisjoint(second)


def test_a_new_checkout_passes_over_ports_in_use(tmp_path):
    preferred = ports.port("mysql", tmp_path)
    (tmp_path / ".dev/first-port").unlink()
    with socket.create_server((ports.HOST, preferred)):
        assert preferred not in {ports.port(name, tmp_path) for name in ports.NAMES}
