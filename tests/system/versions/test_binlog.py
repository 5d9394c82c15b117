"""The tests of the binary log, on servers other than the stack's usual MySQL."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

CHANGES = "tests/integration/sources/sql/changes"


@pytest.mark.parametrize(
    "service, marks, folder",
    [
        ("mysql80", "not slow", f"{CHANGES}/binlog"),
        ("mariadb", "not slow and not mysql_only", CHANGES),
        ("mariadb", "not slow and not mysql_only", "tests/integration/follow"),
    ],
)
def test_the_quick_tests_pass(service, marks, folder):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "-m",
        marks,
        "-k",
        "not test_mariadb",
        folder,
    ]
    environment = os.environ | {"ROWFERRY_TEST_MYSQL": service, "PYTEST_ADDOPTS": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
