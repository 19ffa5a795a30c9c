# Writing and reading records.

api Produce key:0 v0-13 flexible:9
request
    transactional_id string v3+ null = null
    acks int16
    timeout_ms int32
    topic_data topic[]
        name string v0-12
        topic_id uuid v13+
        partition_data partition[]
            index int32
            records records null
response
    responses topic[]
        name string v0-12
        topic_id uuid v13+
        partition_responses partition[]
            index int32
            error_code int16
            base_offset int64
            log_append_time_ms int64 v2+ = -1
            log_start_offset int64 v5+ = -1
            record_errors record_error[] v8+
                batch_index int32
                batch_index_error_message string null = null
            error_message string v8+ null = null
            current_leader current_leader v10+ tag:0
                leader_id int32 = -1
                leader_epoch int32 = -1
    throttle_time_ms int32 v1+
    node_endpoints node_endpoint[] v10+ tag:0
        node_id int32
        host string
        port int32
        rack string null = null

api Fetch key:1 v4-18 flexible:12
request
    cluster_id string v12+ null tag:0 = null
    replica_id int32 v4-14 = -1
    replica_state replica_state v15+ tag:1
        replica_id int32 = -1
        replica_epoch int64 = -1
    max_wait_ms int32
    min_bytes int32
    max_bytes int32 = 2147483647
    isolation_level int8
    session_id int32 v7+
    session_epoch int32 v7+ = -1
    topics topic[]
        topic string v4-12
        topic_id uuid v13+
        partitions partition[]
            partition int32
            current_leader_epoch int32 v9+ = -1
            fetch_offset int64
            last_fetched_epoch int32 v12+ = -1
            log_start_offset int64 v5+ = -1
            partition_max_bytes int32
            replica_directory_id uuid v17+ tag:0
            high_watermark int64 v18+ tag:1 = 9223372036854775807
    forgotten_topics_data forgotten_topic[] v7+
        topic string v7-12
        topic_id uuid v13+
        partitions int32[]
    rack_id string v11+
response
    throttle_time_ms int32
    error_code int16 v7+
    session_id int32 v7+
    responses topic[]
        topic string v4-12
        topic_id uuid v13+
        partitions partition[]
            partition_index int32
            error_code int16
            high_watermark int64
            last_stable_offset int64 = -1
            log_start_offset int64 v5+ = -1
            diverging_epoch diverging_epoch v12+ tag:0
                epoch int32 = -1
                end_offset int64 = -1
            current_leader current_leader v12+ tag:1
                leader_id int32 = -1
                leader_epoch int32 = -1
            snapshot_id snapshot_id v12+ tag:2
                end_offset int64 = -1
                epoch int32 = -1
            aborted_transactions aborted_transaction[] null
                producer_id int64
                first_offset int64
            preferred_read_replica int32 v11+ = -1
            records records null
    node_endpoints node_endpoint[] v16+ tag:0
        node_id int32
        host string
        port int32
        rack string null = null

api ListOffsets key:2 v1-11 flexible:6
request
    replica_id int32
    isolation_level int8 v2+
    topics topic[]
        name string
        partitions partition[]
            partition_index int32
            current_leader_epoch int32 v4+ = -1
            timestamp int64
    timeout_ms int32 v10+
response
    throttle_time_ms int32 v2+
    topics topic[]
        name string
        partitions partition[]
            partition_index int32
            error_code int16
            timestamp int64 = -1
            offset int64 = -1
            leader_epoch int32 v4+ = -1

api OffsetForLeaderEpoch key:23 v2-4 flexible:4
request
    replica_id int32 v3+ = -2
    topics topic[]
        topic string
        partitions partition[]
            partition int32
            current_leader_epoch int32 = -1
            leader_epoch int32
response
    throttle_time_ms int32
    topics topic[]
        topic string
        partitions partition[]
            error_code int16
            partition int32
            leader_epoch int32 = -1
            end_offset int64 = -1
