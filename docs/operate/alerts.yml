# Prometheus's alert rules for Rowferry. health.md describes the series.
groups:
  - name: rowferry
    rules:
      - alert: RowferryMetricsMissing
        expr: absent(rowferry_healthy)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus gets no metrics from Rowferry.
          description: See whether `rowferry follow --metrics` or `rowferry status --prometheus` still runs.

      - alert: RowferryJobMissing
        expr: >-
          max by (rowferry_job) (max_over_time(rowferry_healthy[1d]))
          unless on (rowferry_job) rowferry_healthy
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.rowferry_job }} has had metrics within a day, and has none now."
          description: Its follower's process has ended, or the job was removed.

      - alert: RowferryFollowerFailed
        expr: max by (rowferry_job) (rowferry_follower_state{state="failed"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The follower of {{ $labels.rowferry_job }} has failed.
          description: &status Run `rowferry status {{ $labels.rowferry_job }}` for the reason and the way out.

      - alert: RowferryFollowerBlocked
        expr: max by (rowferry_job) (rowferry_follower_blocked) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The follower of {{ $labels.rowferry_job }} can't deliver.
          description: *status

      # One alert for the three states, so that a follower which moves between them does not escape it.
      - alert: RowferryNotFollowing
        expr: max by (rowferry_job) (rowferry_follower_state{state=~"behind|waiting|stopped"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The follower of {{ $labels.rowferry_job }} is behind, waiting or stopped.
          description: *status

      - alert: RowferryDeletionsHeld
        expr: max by (rowferry_job) (rowferry_deletions_held) == 1
        labels: {severity: critical}
        annotations:
          summary: The guard holds deletions of {{ $labels.rowferry_job }}.
          description: *status

      - alert: RowferryRunFailed
        expr: max by (rowferry_job) (rowferry_last_run_failed) == 1
        labels: {severity: warning}
        annotations:
          summary: The last run of {{ $labels.rowferry_job }} failed.
          description: *status

      - alert: RowferryAuditFailed
        expr: max by (rowferry_job) (rowferry_last_audit_failed) == 1
        labels: {severity: warning}
        annotations:
          summary: The last audit of {{ $labels.rowferry_job }} failed.
          description: *status

      # What has no alert of its own: a wrong job file, or a target that is down or damaged.
      - alert: RowferryUnhealthy
        expr: >-
          min by (rowferry_job) (rowferry_healthy) == 0
          unless on (rowferry_job) (
            rowferry_follower_state{state="failed"} == 1 or rowferry_follower_blocked == 1
            or rowferry_deletions_held == 1 or rowferry_last_run_failed == 1 or rowferry_last_audit_failed == 1
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.rowferry_job }} can't be read, or its target is damaged."
          description: *status

      - alert: RowferryFreshnessUnknown
        expr: min by (rowferry_job) (rowferry_freshness_known) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Nothing of {{ $labels.rowferry_job }} is live, or its replica can't tell its lag.
          description: *status

      # By Prometheus's own clock, so it also fires if the file of `status --prometheus` is no longer written.
      # Set the limit to what your slowest schedule allows.
      - alert: RowferryStale
        expr: time() - max by (rowferry_job) (rowferry_fresh_as_of_timestamp_seconds) > 26 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rowferry_job }} was last fresh over 26 hours ago."
          description: *status
