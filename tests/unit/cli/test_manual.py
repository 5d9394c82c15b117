"""The manual lists every command and option."""

import re

from typer.main import get_command

from dev.paths import ROOT
from rowferry.cli.app import app


def test_the_page_lists_each_command_with_its_options():
    rows = re.findall(
        r"^\| `(\w+)[^`]*` \|.*\|(.*)\|$", (ROOT / "docs/reference/command-line.md").read_text(), re.M
    )

    assert {name: set(re.findall(r"--[\w-]+", options)) for name, options in rows} == {
        name: {
            option
            for parameter in command.params
            if not getattr(parameter, "hidden", False)
            for option in parameter.secondary_opts or parameter.opts
            if option.startswith("--") and option not in ("--json", "--include")
        }
        for name, command in get_command(app).commands.items()
    }
