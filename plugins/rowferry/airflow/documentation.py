"""What a DAG says about itself in Airflow's UI."""

from rowferry.job.model import Job


def describe(job: Job) -> str:
    return f"From {job.source.type} to {job.target.type}."
