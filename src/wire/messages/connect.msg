# What a client sends first. README.md describes the format of these tables.

api ApiVersions key:18 v0-5 flexible:3
request
    client_software_name string v3+
    client_software_version string v3+
    cluster_id string v5+ null = null
    node_id int32 v5+ = -1
response
    error_code int16
    api_keys api_key[]
        api_key int16
        min_version int16
        max_version int16
    throttle_time_ms int32 v1+
    supported_features supported_feature[] v3+ tag:0
        name string
        min_version int16
        max_version int16
    finalized_features_epoch int64 v3+ tag:1 = -1
    finalized_features finalized_feature[] v3+ tag:2
        name string
        max_version_level int16
        min_version_level int16
    zk_migration_ready bool v3+ tag:3

api Metadata key:3 v0-13 flexible:9
request
    topics topic[] null:1+
        topic_id uuid v10+
        name string null:10+
    allow_auto_topic_creation bool v4+ = true
    include_cluster_authorized_operations bool v8-10
    include_topic_authorized_operations bool v8+
response
    throttle_time_ms int32 v3+
    brokers broker[]
        node_id int32
        host string
        port int32
        rack string v1+ null = null
    cluster_id string v2+ null = null
    controller_id int32 v1+ = -1
    topics topic[]
        error_code int16
        name string null:12+
        topic_id uuid v10+
        is_internal bool v1+
        partitions partition[]
            error_code int16
            partition_index int32
            leader_id int32
            leader_epoch int32 v7+ = -1
            replica_nodes int32[]
            isr_nodes int32[]
            offline_replicas int32[] v5+
        topic_authorized_operations int32 v8+ = -2147483648
    cluster_authorized_operations int32 v8-10 = -2147483648
    error_code int16 v13+

api SaslHandshake key:17 v0-1
request
    mechanism string
response
    error_code int16
    mechanisms string[]

api SaslAuthenticate key:36 v0-2 flexible:2
request
    auth_bytes bytes
response
    error_code int16
    error_message string null
    auth_bytes bytes
    session_lifetime_ms int64 v1+
