# For `promtool test rules`. Each rule is seen quiet, then firing.
rule_files: [../../config/prometheus/rules.yml]

tests:
  - name: a short outage is forgiven, and a long one is not
    interval: 1m
    input_series:
      - { series: 'up{job="oopswatch"}', values: 1 0x3 1x5 0x10 }
    alert_rule_test:
      - { alertname: OopswatchDown, eval_time: 4m }
      - alertname: OopswatchDown
        eval_time: 17m
        exp_alerts: &down
          - exp_labels: { job: oopswatch, severity: critical }
            exp_annotations:
              summary: oopswatch is not answering, so kernel crashes may go unannounced

  - name: a daemon that is not scraped at all is down
    interval: 1m
    input_series:
      - { series: 'up{job="node"}', values: 1x10 }
    alert_rule_test:
      - { alertname: OopswatchDown, eval_time: 6m, exp_alerts: *down }

  - name: one restart is not a loop
    interval: 1m
    input_series:
      - { series: oopswatch_process_start_time_seconds, values: 1x4 2x4 3 4 5 }
    alert_rule_test:
      - { alertname: OopswatchRestarting, eval_time: 9m }
      - alertname: OopswatchRestarting
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: oopswatch restarted 4 times in 30 minutes }

  - name: a mistake in the configuration may be mended in peace
    interval: 1m
    input_series:
      - { series: oopswatch_config_last_reload_successful, values: 1 0x20 }
    alert_rule_test:
      - { alertname: OopswatchReloadRefused, eval_time: 9m }
      - alertname: OopswatchReloadRefused
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: oopswatch refused its new configuration, and would not start with it

  - name: one failed write is not an outage
    interval: 1m
    input_series:
      - { series: oopswatch_store_failed_writes_total, values: 0 1x10 2+30x10 }
    alert_rule_test:
      - { alertname: OopswatchStoreFailing, eval_time: 6m }
      - alertname: OopswatchStoreFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: oopswatch cannot write its database, and announces nothing until it can

  - name: an empty outbox is not an old one
    interval: 1m
    input_series:
      - { series: 'oopswatch_outbox_oldest_timestamp_seconds{target="idle"}', values: 0x20 }
      - { series: 'oopswatch_outbox_oldest_timestamp_seconds{target="ci"}', values: 0 60x19 }
    alert_rule_test:
      - { alertname: OopswatchAlertsStuck, eval_time: 10m }
      - alertname: OopswatchAlertsStuck
        eval_time: 13m
        exp_alerts:
          - exp_labels: { target: ci, severity: critical }
            exp_annotations: { summary: An alert for webhook ci has waited 12m 0s }

  - name: refused alerts are told until they are sent again
    interval: 1m
    input_series:
      - { series: 'oopswatch_outbox_refused{target="ci"}', values: 0 2 0 }
    alert_rule_test:
      - alertname: OopswatchAlertsRefused
        eval_time: 1m
        exp_alerts:
          - exp_labels: { target: ci, severity: warning }
            exp_annotations: { summary: Webhook ci refused 2 of its alerts }
      - { alertname: OopswatchAlertsRefused, eval_time: 2m }

  - name: a guest that has gone is not a source that is down
    interval: 1m
    input_series:
      - { series: 'oopswatch_sources{state="gone"}', values: 5x20 }
      - { series: 'oopswatch_sources{state="down"}', values: 0x4 3x15 }
    alert_rule_test:
      - { alertname: OopswatchSourceDown, eval_time: 12m }
      - alertname: OopswatchSourceDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: { state: down, severity: warning }
            exp_annotations: { summary: oopswatch cannot read 3 of its sources }

  - name: each kind of loss is told for a while
    interval: 1m
    input_series:
      - { series: 'oopswatch_lost_bytes_total{reason="spool_write"}', values: 0 0 512x30 }
      - { series: 'oopswatch_lost_records_total{reason="kmsg_overrun"}', values: 0 0 7x30 }
    alert_rule_test:
      - alertname: OopswatchLosingOutput
        eval_time: 3m
        exp_alerts:
          - exp_labels: { reason: spool_write, severity: warning }
            exp_annotations:
              summary: Console output was lost (spool_write), and a crash may have been in it
          - exp_labels: { reason: kmsg_overrun, severity: warning }
            exp_annotations:
              summary: Console output was lost (kmsg_overrun), and a crash may have been in it
      - { alertname: OopswatchLosingOutput, eval_time: 25m }

  - name: quick crashes, then slow ones
    interval: 1m
    input_series:
      - { series: 'oopswatch_detection_latency_seconds_bucket{le="10.0"}', values: 0+5x20 100x30 }
      - { series: 'oopswatch_detection_latency_seconds_bucket{le="30.0"}', values: 0+5x50 }
      - { series: 'oopswatch_detection_latency_seconds_bucket{le="+Inf"}', values: 0+5x50 }
    alert_rule_test:
      - { alertname: OopswatchSlow, eval_time: 20m }
      - alertname: OopswatchSlow
        eval_time: 45m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: One crash in ten takes over 10 s to be stored }

  - name: descriptors run out
    interval: 1m
    input_series:
      - { series: oopswatch_process_max_fds, values: 1000x20 }
      - { series: oopswatch_process_open_fds, values: 500x9 950x10 }
    alert_rule_test:
      - { alertname: OopswatchOutOfDescriptors, eval_time: 9m }
      - alertname: OopswatchOutOfDescriptors
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: oopswatch has 95% of its file descriptors in use }

  - name: the store has lost its memory, or run out of room for bugs
    interval: 1m
    input_series:
      - { series: oopswatch_damaged_databases, values: 0x4 1x5 }
      - { series: oopswatch_ungrouped_crashes_total, values: 0x4 1x5 }
    alert_rule_test:
      - { alertname: OopswatchDatabaseSetAside, eval_time: 4m }
      - { alertname: OopswatchTooManyBugs, eval_time: 4m }
      - alertname: OopswatchDatabaseSetAside
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: oopswatch set a damaged database aside, and may announce known bugs again
      - alertname: OopswatchTooManyBugs
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: oopswatch has reached its limit on bugs, and no longer tells new ones apart

  - name: a fleet may blink, but not stay dark
    interval: 1m
    input_series:
      - { series: oopswatch_fleet_connected, values: 1 0x20 }
      - { series: 'oopswatch_fleet_edges{state="down"}', values: 0 2x20 }
      - { series: 'oopswatch_fleet_edges{state="up"}', values: 9x21 }
      - { series: 'oopswatch_fleet_messages_total{outcome="stored"}', values: 0+9x21 }
      - { series: 'oopswatch_fleet_messages_total{outcome="expired"}', values: 0x9 3x11 }
    alert_rule_test:
      - { alertname: OopswatchFleetUnreachable, eval_time: 4m }
      - { alertname: OopswatchEdgeDown, eval_time: 9m }
      - { alertname: OopswatchFleetMessagesMissed, eval_time: 9m }
      - alertname: OopswatchFleetUnreachable
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: oopswatch cannot use its fleet's stream, so crashes wait on the edges
      - alertname: OopswatchEdgeDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, state: down }
            exp_annotations: { summary: The hub no longer hears from 2 of its edges }
      - alertname: OopswatchFleetMessagesMissed
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, outcome: expired }
            exp_annotations: { summary: The hub could not take in some messages (expired) }
