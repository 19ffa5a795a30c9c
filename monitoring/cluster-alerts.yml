# Prometheus alert rules for a cluster, in addition to alerts.yml.
# docs/cluster.md says what to do about each.
groups:
  - name: varve-cluster
    rules:
      - alert: VarveCutOffFromEtcd
        expr: varve_cluster_isolated == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach etcd"

      - alert: VarveWritesStalled
        expr: varve_stream_stalled == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot commit writes to the bucket and etcd"

      - alert: VarveTakeoverFailing
        expr: varve_cluster_takeover_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read the partitions that it should take over"

      - alert: VarvePartitionsLeaderless
        expr: varve_cluster_leaderless_logs > 0 and varve_cluster_controller == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader"
