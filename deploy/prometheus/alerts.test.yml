# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: the last ready replica disappears
    interval: 1m
    input_series:
      - { series: 'streamnb_ready{job="ill", instance="a"}', values: 1x10 stale }
      - { series: 'streamnb_ready{job="ill", instance="b"}', values: 0x30 }
      - { series: 'streamnb_ready{job="well", instance="a"}', values: 1x30 }
      - { series: 'streamnb_ready{job="well", instance="b"}', values: 0x30 }
    alert_rule_test:
      - { alertname: StreamnbDown, eval_time: 14m, exp_alerts: [] }
      - alertname: StreamnbDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: ill, severity: critical }
            exp_annotations:
              summary: No replica of ill is ready.
              runbook: docs/runbook.md#streamnbdown

  - name: the lag is judged by the rate of answers
    interval: 1m
    input_series:
      - { series: 'streamnb_lag_records{job="ill", instance="a", topic="unlabeled"}', values: 4000x30 }
      - { series: 'streamnb_lag_records{job="ill", instance="b", topic="unlabeled"}', values: 4000x30 }
      - { series: 'streamnb_predictions_total{job="ill", instance="a"}', values: 0+6000x30 }
      - { series: 'streamnb_lag_records{job="well", instance="a", topic="unlabeled"}', values: 50000x30 }
      - { series: 'streamnb_predictions_total{job="well", instance="a"}', values: 0+600000x30 }
    alert_rule_test:
      - { alertname: StreamnbRequestsLagging, eval_time: 4m, exp_alerts: [] }
      - alertname: StreamnbRequestsLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: { job: ill, severity: critical }
            exp_annotations:
              summary: ill has over a minute's work in unanswered requests.
              runbook: docs/runbook.md#streamnbrequestslagging

  - name: requests stop resembling the labels
    interval: 1m
    input_series:
      - { series: 'streamnb_request_familiarity_bucket{job="ill", le="0.05"}', values: 0+40x60 }
      - { series: 'streamnb_request_familiarity_count{job="ill"}', values: 0+100x60 }
      - { series: 'streamnb_request_familiarity_bucket{job="well", le="0.05"}', values: 0+7x60 }
      - { series: 'streamnb_request_familiarity_count{job="well"}', values: 0+100x60 }
      - { series: 'streamnb_request_familiarity_bucket{job="quiet", le="0.05"}', values: 0+0.1x60 }
      - { series: 'streamnb_request_familiarity_count{job="quiet"}', values: 0+0.1x60 }
    alert_rule_test:
      - alertname: StreamnbUnfamiliarRequests
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: ill, severity: warning }
            exp_annotations:
              summary: Over a quarter of the requests to ill are unlike its labeled samples.
              runbook: docs/runbook.md#streamnbunfamiliarrequests

  - name: one replica falls behind the labels
    interval: 1m
    input_series:
      - { series: 'streamnb_lag_records{job="ill", instance="a", topic="labeled"}', values: 9000x30 }
      - { series: 'streamnb_samples_learned_total{job="ill", instance="a"}', values: 0+600x30 }
      - { series: 'streamnb_lag_records{job="ill", instance="b", topic="labeled"}', values: 50x30 }
      - { series: 'streamnb_samples_learned_total{job="ill", instance="b"}', values: 0+600x30 }
    alert_rule_test:
      - { alertname: StreamnbLabelsLagging, eval_time: 10m, exp_alerts: [] }
      - alertname: StreamnbLabelsLagging
        eval_time: 25m
        exp_alerts:
          - exp_labels: { job: ill, severity: warning, instance: a }
            exp_annotations:
              summary: a is over a minute behind the labels.
              runbook: docs/runbook.md#streamnblabelslagging

  - name: labels stop coming
    interval: 1m
    input_series:
      - { series: 'streamnb_last_learned_timestamp_seconds{job="ill", instance="a"}', values: 0x1500 }
      - { series: 'streamnb_last_learned_timestamp_seconds{job="ill", instance="b"}', values: 80000x1500 }
      - { series: 'streamnb_last_learned_timestamp_seconds{job="well", instance="a"}', values: 0+60x1500 }
    alert_rule_test:
      - { alertname: StreamnbModelStale, eval_time: 23h, exp_alerts: [] }
      - alertname: StreamnbModelStale
        eval_time: 25h
        exp_alerts:
          - exp_labels: { job: ill, severity: warning }
            exp_annotations:
              summary: ill has learned nothing for a day.
              runbook: docs/runbook.md#streamnbmodelstale

  - name: the disk has less time than the topic
    interval: 1m
    input_series:
      - { series: 'streamnb_snapshot_age_seconds{job="ill", instance="a", store="disk"}', values: 0+60x30 }
      - { series: 'streamnb_snapshot_age_seconds{job="ill", instance="a", store="topic"}', values: 0+60x30 }
    alert_rule_test:
      - { alertname: StreamnbSnapshotStale, eval_time: 12m, exp_alerts: [] }
      - alertname: StreamnbSnapshotStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: ill, severity: warning, instance: a, store: disk }
            exp_annotations:
              summary: a is not saving its model to disk.
              runbook: docs/runbook.md#streamnbsnapshotstale

  - name: retention gains on a snapshot
    interval: 1m
    input_series:
      - { series: 'streamnb_retention_headroom_ratio{job="ill", instance="a"}', values: 0.5-0.01x45 }
      - { series: 'streamnb_retention_headroom_ratio{job="well", instance="a"}', values: 0.99x45 }
    alert_rule_test:
      - { alertname: StreamnbRetentionClosingIn, eval_time: 30m, exp_alerts: [] }
      - alertname: StreamnbRetentionClosingIn
        eval_time: 40m
        exp_alerts:
          - exp_labels: { job: ill, severity: critical, instance: a }
            exp_annotations:
              summary: Retention will soon take labels that a has not saved.
              runbook: docs/runbook.md#streamnbretentionclosingin

  - name: bad labels are not summed across replicas
    interval: 1m
    input_series:
      - { series: 'streamnb_bad_records_total{job="ill", instance="a", topic="labeled", reason="no_label"}', values: 0x10 0+10x20 }
      - { series: 'streamnb_samples_learned_total{job="ill", instance="a"}', values: 0+100x30 }
      - { series: 'streamnb_bad_records_total{job="well", instance="a", topic="labeled", reason="no_label"}', values: 0+4x30 }
      - { series: 'streamnb_samples_learned_total{job="well", instance="a"}', values: 0+100x30 }
      - { series: 'streamnb_bad_records_total{job="well", instance="b", topic="labeled", reason="no_label"}', values: 0+4x30 }
      - { series: 'streamnb_samples_learned_total{job="well", instance="b"}', values: 0+100x30 }
    alert_rule_test:
      - { alertname: StreamnbBadLabels, eval_time: 10m, exp_alerts: [] }
      - alertname: StreamnbBadLabels
        eval_time: 25m
        exp_alerts:
          - exp_labels: { job: ill, severity: warning }
            exp_annotations:
              summary: ill refuses more than one label for every 20 that it learns.
              runbook: docs/runbook.md#streamnbbadlabels

  - name: a sender breaks its requests
    interval: 1m
    input_series:
      - { series: 'streamnb_bad_records_total{job="ill", instance="a", topic="unlabeled", reason="malformed"}', values: 0x10 0+10x20 }
      - { series: 'streamnb_predictions_total{job="ill", instance="a"}', values: 0+100x30 }
      - { series: 'streamnb_bad_records_total{job="well", instance="a", topic="unlabeled", reason="malformed"}', values: 0+1x30 }
      - { series: 'streamnb_predictions_total{job="well", instance="a"}', values: 0+100x30 }
    alert_rule_test:
      - { alertname: StreamnbBadRequests, eval_time: 10m, exp_alerts: [] }
      - alertname: StreamnbBadRequests
        eval_time: 25m
        exp_alerts:
          - exp_labels: { job: ill, severity: warning }
            exp_annotations:
              summary: Over 5% of the requests to ill are invalid.
              runbook: docs/runbook.md#streamnbbadrequests

  - name: accuracy falls from 90% to 60%, which a few samples cannot show
    interval: 1m
    input_series:
      - { series: 'streamnb_quality_actual_total{job="ill", instance="a", class="x"}', values: 0+10x300 }
      - { series: 'streamnb_quality_correct_total{job="ill", instance="a", class="x"}', values: 0+9x200 1806+6x99 }
      - { series: 'streamnb_quality_actual_total{job="few", instance="a", class="x"}', values: 0+2x300 }
      - { series: 'streamnb_quality_correct_total{job="few", instance="a", class="x"}', values: 0+2x200 400x99 }
    alert_rule_test:
      - { alertname: StreamnbAccuracyFalling, eval_time: 200m, exp_alerts: [] }
      - alertname: StreamnbAccuracyFalling
        eval_time: 260m
        exp_alerts:
          - exp_labels: { job: ill, severity: warning }
            exp_annotations:
              summary: The accuracy of ill is ten points below that of the day before.
              runbook: docs/runbook.md#streamnbaccuracyfalling

  - name: a replica is not restarted after a rewind
    interval: 1m
    input_series:
      - { series: 'streamnb_lineage_generation{job="ill", instance="a"}', values: 0x40 }
      - { series: 'streamnb_lineage_generation{job="ill", instance="b"}', values: 0x10 1x29 }
      - { series: 'streamnb_lineage_generation{job="well", instance="a"}', values: 0x40 }
    alert_rule_test:
      - { alertname: StreamnbLineagesDiffer, eval_time: 20m, exp_alerts: [] }
      - alertname: StreamnbLineagesDiffer
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: ill, severity: warning, instance: a }
            exp_annotations:
              summary: a still answers from the model before a rewind.
              runbook: docs/runbook.md#streamnblineagesdiffer

  - name: late labels are refused, or pile up
    interval: 1m
    input_series:
      - { series: 'streamnb_bad_records_total{job="ill", instance="a", topic="feedback"}', values: 0+2x60 }
      - { series: 'streamnb_lag_records{job="ill", instance="a", topic="feedback"}', values: 0+5x60 }
      - { series: 'streamnb_late_labels_total{job="ill", instance="a"}', values: 0x60 }
      - { series: 'streamnb_bad_records_total{job="well", instance="a", topic="feedback"}', values: 0+2x60 }
      - { series: 'streamnb_lag_records{job="well", instance="a", topic="feedback"}', values: 50x60 }
      - { series: 'streamnb_late_labels_total{job="well", instance="a"}', values: 0+600x60 }
    alert_rule_test:
      - alertname: StreamnbBadFeedback
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: ill, severity: warning }
            exp_annotations:
              summary: ill refuses more than one late label for every 20 that it takes.
              runbook: docs/runbook.md#streamnbbadfeedback
      - alertname: StreamnbFeedbackLagging
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: ill, severity: warning }
            exp_annotations:
              summary: ill is over a minute behind the late labels.
              runbook: docs/runbook.md#streamnbfeedbacklagging
