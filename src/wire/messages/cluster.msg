# Brokers, their disks, and quotas.

api DescribeCluster key:60 v0-2 flexible:0
request
    include_cluster_authorized_operations bool
    endpoint_type int8 v1+ = 1
    include_fenced_brokers bool v2+
response
    throttle_time_ms int32
    error_code int16
    error_message string null = null
    endpoint_type int8 v1+ = 1
    cluster_id string
    controller_id int32 = -1
    brokers broker[]
        broker_id int32
        host string
        port int32
        rack string null = null
        is_fenced bool v2+
    cluster_authorized_operations int32 = -2147483648

api DescribeLogDirs key:35 v1-5 flexible:2
request
    topics topic[] null
        topic string
        partitions int32[]
response
    throttle_time_ms int32
    error_code int16 v3+
    results result[]
        error_code int16
        log_dir string
        topics topic[]
            name string
            partitions partition[]
                partition_index int32
                partition_size int64
                offset_lag int64
                is_future_key bool
        total_bytes int64 v4+ = -1
        usable_bytes int64 v4+ = -1
        is_cordoned bool v5+

api ListPartitionReassignments key:46 v0 flexible:0
request
    timeout_ms int32 = 60000
    topics topic[] null = null
        name string
        partition_indexes int32[]
response
    throttle_time_ms int32
    error_code int16
    error_message string null
    topics topic[]
        name string
        partitions partition[]
            partition_index int32
            replicas int32[]
            adding_replicas int32[]
            removing_replicas int32[]

api DescribeClientQuotas key:48 v0-1 flexible:1
request
    components component[]
        entity_type string
        match_type int8
        match string null
    strict bool
response
    throttle_time_ms int32
    error_code int16
    error_message string null
    entries entry[] null
        entity entity[]
            entity_type string
            entity_name string null
        values value[]
            key string
            value float64

api AlterClientQuotas key:49 v0-1 flexible:1
request
    entries entry[]
        entity entity[]
            entity_type string
            entity_name string null
        ops op[]
            key string
            value float64
            remove bool
    validate_only bool
response
    throttle_time_ms int32
    entries entry[]
        error_code int16
        error_message string null
        entity entity[]
            entity_type string
            entity_name string null
