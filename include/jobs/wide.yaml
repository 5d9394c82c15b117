# One flat table into Elasticsearch or OpenSearch. The file's name is the DAG id.

# schedule: "*/10 * * * *"      # without a schedule, the DAG runs when triggered

source:
  conn_id: mysql                # an Airflow connection; its schema is the database
  table: wide                   # every column, keyed by the primary key
  updated_at: updated_ms        # epoch milliseconds; lets a run send only what changed

transform:
  - rename: {text_01: title}
  - concat: {into: _allFields, separator: "$$"}   # every field in one string

target:
  type: elasticsearch
  conn_id: elasticsearch
  name: wide                    # the alias that applications query
