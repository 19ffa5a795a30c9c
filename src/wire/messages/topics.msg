# Creating, growing and deleting topics.

api CreateTopics key:19 v0-7 flexible:5
request
    topics topic[]
        name string
        num_partitions int32
        replication_factor int16
        assignments assignment[]
            partition_index int32
            broker_ids int32[]
        configs config[]
            name string
            value string null
    timeout_ms int32 = 60000
    validate_only bool v1+
response
    throttle_time_ms int32 v2+
    topics topic[]
        name string
        topic_id uuid v7+
        error_code int16
        error_message string v1+ null
        topic_config_error_code int16 v5+ tag:0
        num_partitions int32 v5+ = -1
        replication_factor int16 v5+ = -1
        configs config[] v5+ null
            name string
            value string null
            read_only bool
            config_source int8 = -1
            is_sensitive bool

api DeleteTopics key:20 v0-6 flexible:4
request
    topics topic[] v6+
        name string null = null
        topic_id uuid
    topic_names string[] v0-5
    timeout_ms int32
response
    throttle_time_ms int32 v1+
    responses topic[]
        name string null:6+
        topic_id uuid v6+
        error_code int16
        error_message string v5+ null = null

api DeleteRecords key:21 v0-2 flexible:2
request
    topics topic[]
        name string
        partitions partition[]
            partition_index int32
            offset int64
    timeout_ms int32
response
    throttle_time_ms int32
    topics topic[]
        name string
        partitions partition[]
            partition_index int32
            low_watermark int64
            error_code int16

api CreatePartitions key:37 v0-3 flexible:2
request
    topics topic[]
        name string
        count int32
        assignments assignment[] null
            broker_ids int32[]
    timeout_ms int32
    validate_only bool
response
    throttle_time_ms int32
    results result[]
        name string
        error_code int16
        error_message string null = null

api DescribeTopicPartitions key:75 v0 flexible:0
request
    topics topic[]
        name string
    response_partition_limit int32 = 2000
    cursor cursor null = null
        topic_name string
        partition_index int32
response
    throttle_time_ms int32
    topics topic[]
        error_code int16
        name string null
        topic_id uuid
        is_internal bool
        partitions partition[]
            error_code int16
            partition_index int32
            leader_id int32
            leader_epoch int32 = -1
            replica_nodes int32[]
            isr_nodes int32[]
            eligible_leader_replicas int32[] null = null
            last_known_elr int32[] null = null
            offline_replicas int32[]
        topic_authorized_operations int32 = -2147483648
    next_cursor next_cursor null = null
        topic_name string
        partition_index int32
