"""The command line: `python -m dev.scale_out --help`."""

import argparse
import sys

from dev import scale_out
from dev.scale_out import cluster, drill
from dev.scale_out.celery_airflow import JOB, SCHEDULER, WORKERS, home
from dev.scale_out.solr_cloud import NODES
from dev.stack import StackError, airflow_home
from dev.stack.ports import HOST, port
from dev.stack.service import get_json


def up() -> None:
    cluster.start()
    print(f"""
Airflow     http://{HOST}:{port(SCHEDULER)}
            login {airflow_home.LOGIN}, password {airflow_home.password(home(SCHEDULER))}
Solr        {", ".join(f"http://{HOST}:{port(name)}/solr/" for name in NODES)}
Task logs   {", ".join(str(home(name) / "logs") for name in WORKERS)}

Trigger the DAG `{JOB}`.""")


def run_drill() -> None:
    try:
        cluster.start(max_rows_per_second=drill.ROWS_PER_SECOND)
        report = drill.drill(cluster.log_in()).run.xcom("publish")
        answer = get_json(port(drill.SPARED_NODE), f"/solr/{JOB}/select?q=*:*&rows=0")
    finally:
        cluster.stop()
    read, found = report["total"]["read"], answer.get("response", {}).get("numFound", 0)
    print(
        f"The run read {read:,} products in {report['seconds']:.0f} s. The node that is left finds {found:,}."
    )
    if found != read:
        sys.exit("The index is not complete.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m dev.scale_out", description=scale_out.__doc__)
    parser.add_argument("--drill", action="store_true", help=f"{drill.__doc__} Stops the set-up afterwards.")
    try:
        run_drill() if parser.parse_args().drill else up()
    except (StackError, TimeoutError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
