"""The only part of Rowferry that imports Airflow."""
