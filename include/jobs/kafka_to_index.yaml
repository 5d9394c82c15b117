# A Kafka topic into Elasticsearch or OpenSearch. Each run goes on from the offsets that the index stores.

schedule: {after: wide_to_kafka}      # runs on that job's Asset

source:
  type: kafka
  conn_id: kafka
  topic: wide

transform:
  - python: kafka_steps:without_blank_ids         # include/kafka_steps.py
  - rename: {text_01: title}
  - concat: {into: _allFields, separator: "$$"}   # every field in one string

target:
  type: elasticsearch
  conn_id: elasticsearch
  name: wide_from_kafka
  fields: {id: long, created_ms: long, updated_ms: long}   # a topic has no types; the rest is text
