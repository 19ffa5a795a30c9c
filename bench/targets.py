"""The targets. Each bounds a figure of Varve's, divided by the same figure of a peer."""

from bench.report import (
    BARE,
    DURABLE_KAFKA,
    EARLY,
    GOAL,
    KAFKA,
    PLAIN_DOWNLOAD,
    READ,
    SCAN,
    VARVE,
    VARVE_BASELINE,
    Target,
)

TARGETS = (
    Target("bulk", "bulk_produce_cpu_s_per_gb", "bulk produce, CPU s/GB", KAFKA, at_most=0.4),
    Target("bulk", "bulk_fetch_cpu_s_per_gb", "bulk fetch, CPU s/GB", KAFKA, at_most=0.8),
    Target("bulk", "bulk_produce_mb_per_s", "bulk produce, MB/s", KAFKA, at_least=1.2),
    Target("bulk", "bulk_fetch_mb_per_s", "bulk fetch, MB/s", KAFKA, at_least=1.0),
    Target("bulk", "bulk_disk_bytes_per_byte", "bulk, disk bytes a byte", KAFKA, at_most=1.15),
    Target("steady", "steady_cpu_us_per_record", "steady, CPU us a record", KAFKA, at_most=0.25),
    Target("steady", "steady_p99_ms", "steady, p99 ms", KAFKA, at_most=0.5),
    Target("wide", "wide_writes_per_s", "wide, writes a second", KAFKA, at_least=1.5),
    Target("wide-java", "wide_java_writes_per_s", "wide, Java client", KAFKA, at_least=1.5),
    Target("txn", "txn_commits_per_s", "txn, commits a second", KAFKA, at_least=2),
    Target("txn-java", "txn_java_commits_per_s", "txn, Java client", KAFKA, at_least=2),
    Target("start", "idle_mib", "idle memory, MiB", KAFKA, at_most=0.04),
    Target("peak", "peak_mib", "peak memory, MiB", KAFKA, at_most=0.15),
    Target("start", "start_s", "start, s", KAFKA, at_most=0.02),
    Target("restart", "restart_s", "restart, s", KAFKA, at_most=0.02),
    Target("single", "single_writes_per_s", "single, writes a second", DURABLE_KAFKA, at_least=2.5),
    Target("wide", "wide_writes_per_s", "wide, writes a second", DURABLE_KAFKA, at_least=15),
    Target("wide-java", "wide_java_writes_per_s", "wide, Java client", DURABLE_KAFKA, at_least=15),
    Target("txn", "txn_commits_per_s", "txn, commits a second", DURABLE_KAFKA, at_least=10),
    Target("txn-java", "txn_java_commits_per_s", "txn, Java client", DURABLE_KAFKA, at_least=10),
)
TLS_TARGETS = (
    Target("bulk-tls", "tls_bulk_produce_cpu_s_per_gb", "TLS produce, CPU s/GB", KAFKA, 0.6),
    Target("bulk-tls", "tls_bulk_fetch_cpu_s_per_gb", "TLS fetch, CPU s/GB", KAFKA, 0.6),
)
LIMIT_TARGETS = (
    Target("limits", "limit_append_us", "single, beside a synced append, us", BARE, 1.5),
    Target("limits", "limit_disk_s", "produce, beside a disk write, s/GB", BARE, 1.5),
    Target("limits", "limit_loopback_s", "fetch, beside a loopback copy, s/GB", BARE, 1.5),
    Target("limits", "limit_loopback_cpu_s", "the same, sender's CPU s/GB", BARE, 1.5),
)
CODECS = ("gzip", "snappy", "lz4", "zstd")


def _transfer_targets(workload: str, prefix: str, title: str) -> list[Target]:
    """Varve must not lose to Kafka in the CPU or the speed of either direction."""
    targets = []
    for verb in ("produce", "fetch"):
        figure, words = f"{prefix}_{verb}", f"{title} {verb}"
        targets += [
            Target(workload, f"{figure}_cpu_s_per_gb", f"{words}, CPU s/GB", KAFKA, at_most=1),
            Target(workload, f"{figure}_mb_per_s", f"{words}, MB/s", KAFKA, at_least=1),
        ]
    return targets


HARD_TARGETS = (
    Target("groups", "groups_commits_per_s", "1,000 groups, commits a second", KAFKA, at_least=1),
    Target("groups", "groups_cpu_us_per_commit", "1,000 groups, CPU us a commit", KAFKA, 1),
    Target("groups", "groups_p99_ms", "1,000 groups, p99 ms", KAFKA, 1),
    Target("fan-out", "fan_out_cpu_us_per_record", "10 live consumers, CPU us a record", KAFKA, 1),
    Target("fan-out", "fan_out_p99_ms", "10 live consumers, p99 ms", KAFKA, 1),
    Target("fan-out", "fan_out_fetch_cpu_s_per_gb", "10 bulk consumers, CPU s/GB", KAFKA, 1),
    Target("fan-out", "fan_out_fetch_mb_per_s", "10 bulk consumers, MB/s", KAFKA, at_least=1),
    Target("retention", "retention_cpu_s_per_gb", "in retention, CPU s/GB", KAFKA, 1),
    Target("retention", "retention_p99_ms", "in retention, p99 ms", KAFKA, 1),
    Target("backlog", "backlog_mb_per_s", "cold backlog, MB/s", KAFKA, at_least=1),
    Target("backlog", "backlog_cpu_s_per_gb", "cold backlog, CPU s/GB", KAFKA, 1),
    Target("backlog", "backlog_p99_ms", "writes beside it, p99 ms", KAFKA, 1),
    *(target for codec in CODECS for target in _transfer_targets("codecs", codec, codec)),
    *_transfer_targets("kafka-tools", "tools", "Kafka's tools,"),
)


def _growth_targets(kind: str, *, held: float, restart: float) -> list[Target]:
    """`held` bounds the growth of idle CPU and of memory."""
    name, prefix, peer = f"growth-{kind}", f"more_{kind}", VARVE_BASELINE
    return [
        Target(name, f"{prefix}_request_us", f"10 times the {kind}, CPU us a request", peer, 1.25),
        # An idle broker may not run at all for seconds, and a ratio to nothing means nothing.
        Target(
            name, f"{prefix}_idle_percent", "the same, idle % of a core", peer, held, negligible=0.1
        ),
        Target(name, f"{prefix}_mib", "the same, memory, MiB", peer, held),
        Target(name, f"{prefix}_restart_s", "the same, restart, s", peer, restart),
    ]


# A cost may grow tenfold only where the broker has to keep or load something for each item.
GROWTH_TARGETS = (
    *_growth_targets("partitions", held=10, restart=10),
    Target(
        "growth-partitions",
        "many_partitions_idle_percent",
        "10,000 partitions, idle % of a core",
        GOAL,
        1,
    ),
    *_growth_targets("connections", held=10, restart=2),
    *_growth_targets("groups", held=10, restart=10),
    *_growth_targets("bytes", held=2, restart=2),
)
SOAK_TARGETS = (
    Target("soak", "soak_mib", "soak, memory is level, MiB", EARLY, 1.1),
    Target("soak", "soak_descriptors", "soak, descriptors are level", EARLY, 1.1),
    Target("soak", "soak_cpu_percent", "soak, CPU is level, % of a core", EARLY, 1.25),
    Target("soak", "soak_p50_ms", "soak, p50 is level, ms", EARLY, 1.25),
    Target("soak", "soak_p99_ms", "soak, p99 is level, ms", EARLY, 1.5),
)
COMPACTION_TARGETS = (
    Target("compaction", "compaction_tight_s", "compaction, tight memory, s", KAFKA, 0.2),
    Target("compaction", "compaction_tight_written_mb", "the same, MB written", KAFKA, 0.1),
    Target("compaction", "compaction_ample_s", "compaction, ample memory, s", KAFKA, 1),
    Target("compaction", "compaction_steady_p50_ms", "in a round, p50 ms", VARVE_BASELINE, 1.25),
    Target("compaction", "compaction_steady_p99_ms", "in a round, p99 ms", VARVE_BASELINE, 2),
    Target("compaction-growth", "growth_s", "10 times the keys, s", VARVE_BASELINE, 13),
    Target("compaction-growth", "growth_cpu_s", "the same, CPU s", VARVE_BASELINE, 13),
    Target("compaction-growth", "growth_peak_mib", "the same, peak MiB", VARVE_BASELINE, 1.1),
)
TIERING_TARGETS = (
    Target("tiering", "cold_mb_per_s", "cold read, MB/s", PLAIN_DOWNLOAD, at_least=0.7),
    Target("tiering", "delayed_mb_per_s", "the same, 30 ms a request", GOAL, at_least=1),
    Target("tiering", "upload_p99_ms", "in an upload, p99 ms", VARVE_BASELINE, 2),
    Target("tiering", "cold_p99_ms", "in a cold read, p99 ms", VARVE_BASELINE, 2),
    Target("tiering-extents", "extents_mib", "100,000 extents, added MiB", GOAL, 1),
    Target("tiering-extents", "extents_start_s", "the same, added to a start, s", GOAL, 1),
)
HISTORY_TARGETS = (
    Target("history", "snapshot_ms", "snapshot of 10 GB, ms", READ, 1),
    Target("history", "snapshot_added_kib", "the same, KiB added", GOAL, 1),
    Target("history", "fork_ms", "fork of 10 GB, ms", READ, 1),
    Target("history", "fork_added_kib", "the same, KiB added", GOAL, 1),
    Target("history-lookup", "lookup_ms", "look-up in 10 million keys, ms", SCAN, 0.001),
    Target("history-restore", "restore_s", "restore, 10 times the data, s", VARVE_BASELINE, 1.5),
)
CLUSTER_TARGETS = (
    Target("cluster", "cluster_failover_s", "pause after a kill, s", GOAL, 1),
    Target("cluster", "cluster_drain_s", "pause in a drain, s", GOAL, 1),
    Target("cluster", "cluster_large_drain_s", "the same, with 1 GB", GOAL, 1),
    Target("cluster", "cluster_p99_ms", "produce, p99 ms", GOAL, 1),
    Target(
        "cluster", "cluster_puts_per_s", "100 times the partitions, PUTs/s", VARVE_BASELINE, 1.1
    ),
)
ALL_TARGETS = (
    *TARGETS,
    *TLS_TARGETS,
    *LIMIT_TARGETS,
    *HARD_TARGETS,
    *GROWTH_TARGETS,
    *SOAK_TARGETS,
    *COMPACTION_TARGETS,
    *TIERING_TARGETS,
    *HISTORY_TARGETS,
    *CLUSTER_TARGETS,
)


def has_target(broker: str, workload: str) -> bool:
    """Tells whether any target needs this broker's figures for the workload."""
    return any(each.workload == workload and broker in (VARVE, each.peer) for each in ALL_TARGETS)
