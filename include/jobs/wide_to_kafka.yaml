# One flat table into a Kafka topic. kafka_to_index.yaml takes it from there.

source:
  conn_id: mysql
  table: wide
  updated_at: updated_ms        # after the first run, only changed rows are sent

target:
  type: kafka
  conn_id: kafka                # its extras hold bootstrap.servers
  topic: wide                   # a JSON message for each row, keyed by the row's id
