# Prometheus alert rules for Varve. They expect the scrape job to be named "varve".
# docs/monitoring.md says what to do about each.
groups:
  - name: varve
    rules:
      - alert: VarveDown
        expr: up{job="varve"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer on its admin port"

      - alert: VarveRestarting
        expr: changes(process_start_time_seconds{job="varve"}[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes"

      - alert: VarveStorageFailing
        expr: varve_storage_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its data directory"

      - alert: VarveDiskFull
        expr: varve_disk_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses producers for its disk"

      - alert: VarveDiskFillingUp
        expr: >
          varve_disk_free_bytes / varve_disk_size_bytes < 0.25
          and predict_linear(varve_disk_free_bytes[1h], 6 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} will be full within 6 hours"

      - alert: VarveReadsFailing
        expr: increase(varve_failed_reads_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has met damaged or unreadable records"

      - alert: VarveGroupsUnavailable
        expr: varve_group_unavailable_partitions > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot load some of its groups"

      - alert: VarveSyncsSlow
        expr: >
          histogram_quantile(0.99, rate(varve_journal_sync_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Disk syncs on {{ $labels.instance }} take more than 500 ms"

      - alert: VarveProducesSlow
        expr: >
          histogram_quantile(0.99, rate(varve_request_duration_seconds_bucket{api="Produce"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Produces on {{ $labels.instance }} take more than a second"

      - alert: VarveMemoryPoolFull
        expr: avg_over_time(varve_memory_used_bytes[10m]) / varve_memory_limit_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.pool }} pool of {{ $labels.instance }} is holding clients back"

      - alert: VarveConnectionsNearLimit
        expr: varve_connections / varve_connections_max > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has little room for more clients"

      - alert: VarveCompactionFailing
        expr: max without (error) (varve_compaction_error) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topic }}-{{ $labels.partition }} cannot be compacted"

      - alert: VarveBucketFailing
        expr: varve_tier_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its bucket"

      - alert: VarveUploadsBehind
        expr: varve_tier_upload_lag_seconds > 3 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has records older than 3 hours that are not in its bucket"

      - alert: VarveRestorePointOld
        expr: time() - varve_restore_point_timestamp_seconds > 3 * 3600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The bucket of {{ $labels.instance }} has no restore point from the last 3 hours"

      - alert: VarveCertificateExpiring
        expr: varve_tls_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within 14 days"

      - alert: VarveSeriesOmitted
        expr: varve_metrics_omitted_series > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} leaves series out for metrics.max.series"

  - name: varve-consumers
    rules:
      - alert: VarveConsumerStalled
        expr: >
          min_over_time(kafka_consumergroup_lag_sum[10m]) > 0
          and changes(kafka_consumergroup_current_offset_sum[10m]) == 0
          and ignoring (topic) kafka_consumergroup_members > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.consumergroup }} has members but makes no progress in {{ $labels.topic }}"

      - alert: VarveConsumerFallingBehind
        expr: >
          kafka_consumergroup_lag_sum > 10000
          and deriv(kafka_consumergroup_lag_sum[15m]) > 0
          and changes(kafka_consumergroup_current_offset_sum[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.consumergroup }} reads {{ $labels.topic }} more slowly than it is written"

      - alert: VarveConsumerLostRecords
        expr: >
          count without (partition) (
            kafka_consumergroup_current_offset
            < ignoring (consumergroup) group_left kafka_topic_partition_oldest_offset
          )
          and ignoring (topic) kafka_consumergroup_members > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Records of {{ $labels.topic }} were deleted before group {{ $labels.consumergroup }} read them"
