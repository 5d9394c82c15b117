"""The catalogue on Airflow's CeleryExecutor, with two workers, into a SolrCloud of two nodes."""
