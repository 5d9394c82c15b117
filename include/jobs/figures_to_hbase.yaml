# Daily figures of each shop into HBase. `python -m dev.seed.figures` makes the table.

source:
  conn_id: mysql
  table: daily_figure           # its primary key is (region, day, id)
  updated_at: updated_at

target:
  type: hbase
  conn_id: hbase                # the host and port of the Thrift gateway
  name: daily_figure            # created if it is missing
  family: d
  row_key: "{region}{day}{id:010d}"   # north2025-01-310000000009: shop 9 sorts before shop 13
