"""The page in Airflow's UI. It runs in the API server, and changes nothing."""
