"""The stack's command line: `python -m dev.stack --help`."""

import argparse
import sys

from dev import stack
from dev.seed import seed_examples
from dev.stack import airflow_home, quick
from dev.stack.commands import say
from dev.stack.ports import HOST, port
from dev.stack.services import DEFINITIONS


def up() -> None:
    stack.start("mysql", "solr", "opensearch", "airflow")
    say("Seeding the example tables")
    mysql = stack.connection("mysql")
    seed_examples(mysql)
    print(f"""
Airflow     http://{HOST}:{port("airflow")}
            login {airflow_home.LOGIN}, password {airflow_home.password(airflow_home.DEFAULT_HOME)}
MySQL       {HOST}:{mysql["port"]}, database {mysql["schema"]}
            login {mysql["login"]}, password {mysql["password"]}
Solr        http://{HOST}:{port("solr")}/solr/
OpenSearch  http://{HOST}:{port("opensearch")}

`make down` stops them all.""")


def status() -> None:
    if names := stack.running():
        print(f"Still running: {', '.join(names)}. `make down` stops them.")
    else:
        print("No server is running.")


def stop_quick() -> None:
    """Stop the servers that `make test` started with settings for a short run, so that none is measured."""
    stack.stop(*filter(quick.was_used, stack.running()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m dev.stack", description=stack.__doc__)
    commands = parser.add_subparsers(required=True)
    for action in (up, stack.down, status, stop_quick):
        commands.add_parser(action.__name__).set_defaults(action=action, names=[])
    for named_action in (stack.start, stack.stop):
        command = commands.add_parser(named_action.__name__)
        command.add_argument("names", nargs="+", choices=DEFINITIONS)
        command.set_defaults(action=named_action)
    arguments = parser.parse_args()
    try:
        arguments.action(*arguments.names)
    except stack.StackError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
