# Cases for `promtool test rules`. Each lists all the alerts that fire at a time.
rule_files: [../../../docs/operate/alerts.yml]
evaluation_interval: 1m
tests:
  - name: all is well, and a short backlog passes
    interval: 1m
    input_series:
      - {series: 'rowferry_healthy{rowferry_job="films"}', values: 1x90}
      - {series: 'rowferry_freshness_known{rowferry_job="films"}', values: 1x90}
      - {series: 'rowferry_last_run_failed{rowferry_job="films"}', values: 0x90}
      - {series: 'rowferry_fresh_as_of_timestamp_seconds{rowferry_job="films"}', values: 0+60x90}
      - {series: 'rowferry_follower_state{rowferry_job="films",state="failed"}', values: 0x90}
      - {series: 'rowferry_follower_state{rowferry_job="films",state="behind"}', values: 1x9 0x80}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, rowferry_job) (ALERTS{alertstate="firing"})', eval_time: 9m}
      - {expr: *firing, eval_time: 80m}

  - name: each fault has one alert
    interval: 1m
    input_series:
      - {series: 'rowferry_healthy{rowferry_job="dead"}', values: 0x9}
      - {series: 'rowferry_follower_state{rowferry_job="dead",state="failed"}', values: 1x9}
      - {series: 'rowferry_healthy{rowferry_job="blocked"}', values: 0x9}
      - {series: 'rowferry_follower_blocked{rowferry_job="blocked"}', values: 1x9}
      - {series: 'rowferry_healthy{rowferry_job="held"}', values: 0x9}
      - {series: 'rowferry_deletions_held{rowferry_job="held"}', values: 1x9}
      - {series: 'rowferry_healthy{rowferry_job="run"}', values: 0x9}
      - {series: 'rowferry_last_run_failed{rowferry_job="run"}', values: 1x9}
      - {series: 'rowferry_healthy{rowferry_job="audit"}', values: 0x9}
      - {series: 'rowferry_last_audit_failed{rowferry_job="audit"}', values: 1x9}
      - {series: 'rowferry_healthy{rowferry_job="damaged"}', values: 0x9}
      - {series: 'rowferry_last_run_failed{rowferry_job="damaged"}', values: 0x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="RowferryFollowerFailed",rowferry_job="dead"}', value: 1}
          - {labels: '{alertname="RowferryFollowerBlocked",rowferry_job="blocked"}', value: 1}
          - {labels: '{alertname="RowferryDeletionsHeld",rowferry_job="held"}', value: 1}
          - {labels: '{alertname="RowferryRunFailed",rowferry_job="run"}', value: 1}
          - {labels: '{alertname="RowferryAuditFailed",rowferry_job="audit"}', value: 1}
          - {labels: '{alertname="RowferryUnhealthy",rowferry_job="damaged"}', value: 1}
    alert_rule_test:
      - alertname: RowferryRunFailed
        eval_time: 1m
        exp_alerts:
          - exp_labels: {rowferry_job: run, severity: warning}
            exp_annotations:
              summary: The last run of run failed.
              description: Run `rowferry status run` for the reason and the way out.

  - name: a follower moves from behind to waiting, and its replica can't tell its lag
    interval: 1m
    input_series:
      - {series: 'rowferry_healthy{rowferry_job="films"}', values: 1x70}
      - {series: 'rowferry_freshness_known{rowferry_job="films"}', values: 0x70}
      - {series: 'rowferry_follower_state{rowferry_job="films",state="behind"}', values: 1x9 0x60}
      - {series: 'rowferry_follower_state{rowferry_job="films",state="waiting"}', values: 0x9 1x10 0x49}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="RowferryNotFollowing",rowferry_job="films"}', value: 1}]
      - expr: *firing
        eval_time: 61m
        exp_samples: [{labels: '{alertname="RowferryFreshnessUnknown",rowferry_job="films"}', value: 1}]

  - name: the follower's process ends
    interval: 1m
    input_series:
      - {series: 'rowferry_healthy{rowferry_job="films"}', values: 1 1 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="RowferryJobMissing",rowferry_job="films"}', value: 1}
          - {labels: '{alertname="RowferryMetricsMissing"}', value: 1}

  - name: the file of metrics is no longer written
    interval: 1m
    input_series:
      - {series: 'rowferry_healthy{rowferry_job="films"}', values: 1x1600}
      - {series: 'rowferry_fresh_as_of_timestamp_seconds{rowferry_job="films"}', values: 0x1600}
    promql_expr_test:
      - {expr: *firing, eval_time: 25h}
      - expr: *firing
        eval_time: 26h5m
        exp_samples: [{labels: '{alertname="RowferryStale",rowferry_job="films"}', value: 1}]
