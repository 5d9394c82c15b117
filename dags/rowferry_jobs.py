"""One Airflow DAG for each job file in include/jobs/. (airflow skips a file that lacks its name.)"""

from rowferry import build_dags

globals().update({f"dag_{dag_id}": dag for dag_id, dag in build_dags().items()})
