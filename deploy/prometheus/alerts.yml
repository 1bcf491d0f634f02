# Each job is taken to be the replicas of one worker. Requests are shared out among them, and so are summed.
# Every replica learns the same labels, so nothing about labels is ever summed across replicas.
groups:
  - name: streamnb
    rules:
      - alert: StreamnbDown
        # A stopped worker has no metrics, and may have left service discovery too.
        expr: max by (job) (max_over_time(streamnb_ready[6h])) unless max by (job) (streamnb_ready) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of {{ $labels.job }} is ready.
          runbook: docs/runbook.md#streamnbdown

      - alert: StreamnbRequestsLagging
        expr: |
          sum by (job) (streamnb_lag_records{topic="unlabeled"})
            > 60 * sum by (job) (rate(streamnb_predictions_total[5m]))
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} has over a minute's work in unanswered requests."
          runbook: docs/runbook.md#streamnbrequestslagging

      - alert: StreamnbLabelsLagging
        expr: |
          sum by (job, instance) (streamnb_lag_records{topic="labeled"})
            > 100 + 60 * sum by (job, instance) (rate(streamnb_samples_learned_total[5m]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is over a minute behind the labels."
          runbook: docs/runbook.md#streamnblabelslagging

      - alert: StreamnbModelStale
        # A replica that restarted has a recent time, so the one that has run longest decides.
        expr: time() - min by (job) (streamnb_last_learned_timestamp_seconds) > 24 * 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} has learned nothing for a day."
          runbook: docs/runbook.md#streamnbmodelstale

      - alert: StreamnbSnapshotStale
        expr: streamnb_snapshot_age_seconds{store="disk"} > 600 or streamnb_snapshot_age_seconds{store="topic"} > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is not saving its model to {{ $labels.store }}."
          runbook: docs/runbook.md#streamnbsnapshotstale

      - alert: StreamnbRetentionClosingIn
        expr: streamnb_retention_headroom_ratio < 0.25
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Retention will soon take labels that {{ $labels.instance }} has not saved.
          runbook: docs/runbook.md#streamnbretentionclosingin

      - alert: StreamnbBadLabels
        expr: |
          max by (job) (
            sum by (job, instance) (rate(streamnb_bad_records_total{topic="labeled"}[10m]))
              > 0.05 * sum by (job, instance) (rate(streamnb_samples_learned_total[10m]))
          )
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} refuses more than one label for every 20 that it learns."
          runbook: docs/runbook.md#streamnbbadlabels

      - alert: StreamnbBadRequests
        expr: |
          sum by (job) (rate(streamnb_bad_records_total{topic="unlabeled"}[10m]))
            > 0.05 * sum by (job) (rate(streamnb_predictions_total[10m]))
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of the requests to {{ $labels.job }} are invalid.
          runbook: docs/runbook.md#streamnbbadrequests

      - alert: StreamnbUnfamiliarRequests
        expr: |
          sum by (job) (increase(streamnb_request_familiarity_bucket{le="0.05"}[30m]))
            > 10 + 0.25 * sum by (job) (increase(streamnb_request_familiarity_count[30m]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over a quarter of the requests to {{ $labels.job }} are unlike its labeled samples.
          runbook: docs/runbook.md#streamnbunfamiliarrequests

      - alert: StreamnbBadFeedback
        expr: |
          sum by (job) (rate(streamnb_bad_records_total{topic="feedback"}[30m]))
            > 0.05 * sum by (job) (rate(streamnb_late_labels_total[30m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} refuses more than one late label for every 20 that it takes."
          runbook: docs/runbook.md#streamnbbadfeedback

      - alert: StreamnbFeedbackLagging
        expr: |
          sum by (job) (streamnb_lag_records{topic="feedback"})
            > 10 + 60 * sum by (job) (rate(streamnb_late_labels_total[5m]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} is over a minute behind the late labels."
          runbook: docs/runbook.md#streamnbfeedbacklagging

      - alert: StreamnbAccuracyFalling
        expr: |
          avg by (job) (
            sum by (job, instance) (increase(streamnb_quality_correct_total[1h]))
              / (sum by (job, instance) (increase(streamnb_quality_actual_total[1h])) > 200)
          )
          < avg by (job) (
            sum by (job, instance) (increase(streamnb_quality_correct_total[1d] offset 1h))
              / (sum by (job, instance) (increase(streamnb_quality_actual_total[1d] offset 1h)) > 200)
          ) - 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The accuracy of {{ $labels.job }} is ten points below that of the day before.
          runbook: docs/runbook.md#streamnbaccuracyfalling

      - alert: StreamnbLineagesDiffer
        expr: streamnb_lineage_generation < on (job) group_left () max by (job) (streamnb_lineage_generation)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} still answers from the model before a rewind."
          runbook: docs/runbook.md#streamnblineagesdiffer
