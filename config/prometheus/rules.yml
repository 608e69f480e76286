# Alerts on oopswatch itself: it cannot tell you that it is down, or that its webhook is.
# They expect the scrape job to be called `oopswatch`. docs/monitoring.md says what to do about each.
groups:
  - name: oopswatch
    rules:
      - alert: OopswatchDown
        expr: up{job="oopswatch"} == 0 or absent(up{job="oopswatch"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: oopswatch is not answering, so kernel crashes may go unannounced

      - alert: OopswatchRestarting
        expr: changes(oopswatch_process_start_time_seconds[30m]) > 3
        labels:
          severity: warning
        annotations:
          summary: oopswatch restarted {{ $value }} times in 30 minutes

      - alert: OopswatchReloadRefused
        expr: oopswatch_config_last_reload_successful == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: oopswatch refused its new configuration, and would not start with it

      - alert: OopswatchStoreFailing
        expr: increase(oopswatch_store_failed_writes_total[3m]) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: oopswatch cannot write its database, and announces nothing until it can

      - alert: OopswatchAlertsStuck
        expr: time() - (oopswatch_outbox_oldest_timestamp_seconds > 0) > 600
        labels:
          severity: critical
        annotations:
          summary: An alert for webhook {{ $labels.target }} has waited {{ $value | humanizeDuration }}

      - alert: OopswatchAlertsRefused
        expr: oopswatch_outbox_refused > 0
        labels:
          severity: warning
        annotations:
          summary: Webhook {{ $labels.target }} refused {{ $value }} of its alerts

      - alert: OopswatchSourceDown
        expr: oopswatch_sources{state="down"} > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: oopswatch cannot read {{ $value }} of its sources

      - alert: OopswatchLosingOutput
        expr: >-
          increase(oopswatch_lost_bytes_total[15m]) > 0
          or increase(oopswatch_lost_records_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Console output was lost ({{ $labels.reason }}), and a crash may have been in it

      - alert: OopswatchSlow
        expr: histogram_quantile(0.9, rate(oopswatch_detection_latency_seconds_bucket[10m])) > 10
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: One crash in ten takes over 10 s to be stored

      - alert: OopswatchOutOfDescriptors
        expr: oopswatch_process_open_fds / oopswatch_process_max_fds > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: oopswatch has {{ $value | humanizePercentage }} of its file descriptors in use

      - alert: OopswatchDatabaseSetAside
        expr: oopswatch_damaged_databases > 0
        labels:
          severity: warning
        annotations:
          summary: oopswatch set a damaged database aside, and may announce known bugs again

      - alert: OopswatchTooManyBugs
        expr: increase(oopswatch_ungrouped_crashes_total[1h]) > 0
        labels:
          severity: critical
        annotations:
          summary: oopswatch has reached its limit on bugs, and no longer tells new ones apart

      # A daemon that is neither an edge nor a hub has none of the series below.

      - alert: OopswatchFleetUnreachable
        expr: oopswatch_fleet_connected == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: oopswatch cannot use its fleet's stream, so crashes wait on the edges

      - alert: OopswatchEdgeDown
        expr: oopswatch_fleet_edges{state="down"} > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The hub no longer hears from {{ $value }} of its edges

      - alert: OopswatchFleetMessagesMissed
        expr: >-
          increase(oopswatch_fleet_messages_total{outcome=~"malformed|expired"}[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: The hub could not take in some messages ({{ $labels.outcome }})
