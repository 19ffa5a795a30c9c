# Finding a coordinator, and committed offsets.

api FindCoordinator key:10 v0-6 flexible:3
request
    key string v0-3
    key_type int8 v1+
    coordinator_keys string[] v4+
response
    throttle_time_ms int32 v1+
    error_code int16 v0-3
    error_message string v1-3 null
    node_id int32 v0-3
    host string v0-3
    port int32 v0-3
    coordinators coordinator[] v4+
        key string
        node_id int32
        host string
        port int32
        error_code int16
        error_message string null

api OffsetCommit key:8 v1-10 flexible:8
request
    group_id string
    generation_id_or_member_epoch int32 = -1
    member_id string
    group_instance_id string v7+ null = null
    retention_time_ms int64 v2-4 = -1
    topics topic[]
        name string v1-9
        topic_id uuid v10+
        partitions partition[]
            partition_index int32
            committed_offset int64
            committed_leader_epoch int32 v6+ = -1
            commit_timestamp int64 v1 = -1
            committed_metadata string null
response
    throttle_time_ms int32 v3+
    topics topic[]
        name string v1-9
        topic_id uuid v10+
        partitions partition[]
            partition_index int32
            error_code int16

api OffsetFetch key:9 v1-10 flexible:6
request
    group_id string v1-7
    topics topic[] v1-7 null:2+
        name string
        partition_indexes int32[]
    groups group[] v8+
        group_id string
        member_id string v9+ null = null
        member_epoch int32 v9+ = -1
        topics group_topic[] null
            name string v8-9
            topic_id uuid v10+
            partition_indexes int32[]
    require_stable bool v7+
response
    throttle_time_ms int32 v3+
    topics topic[] v1-7
        name string
        partitions partition[]
            partition_index int32
            committed_offset int64
            committed_leader_epoch int32 v5+ = -1
            metadata string null
            error_code int16
    error_code int16 v2-7
    groups group[] v8+
        group_id string
        topics group_topic[]
            name string v8-9
            topic_id uuid v10+
            partitions group_partition[]
                partition_index int32
                committed_offset int64
                committed_leader_epoch int32 = -1
                metadata string null
                error_code int16
        error_code int16

api OffsetDelete key:47 v0
request
    group_id string
    topics topic[]
        name string
        partitions partition[]
            partition_index int32
response
    error_code int16
    throttle_time_ms int32
    topics topic[]
        name string
        partitions partition[]
            partition_index int32
            error_code int16
