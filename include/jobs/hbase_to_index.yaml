# One region's figures for a span of days, from HBase into Elasticsearch or OpenSearch.

schedule: {after: figures_to_hbase}

source:
  type: hbase
  conn_id: hbase
  name: daily_figure
  row_key: "{region}{day:10s}{id:010d}"   # takes the row key apart, into three fields
  start: north2025-02-01                  # inclusive
  stop: north2025-02-08                   # exclusive; `prefix: north2025-02` would read the month
  columns: [orders, revenue, note]

target:
  type: elasticsearch
  conn_id: elasticsearch
  name: north_figures
  fields: {day: date, orders: long, revenue: double}   # cells are text
