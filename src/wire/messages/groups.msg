# Group membership, under the classic and the consumer protocol.

api JoinGroup key:11 v0-9 flexible:6
request
    group_id string
    session_timeout_ms int32
    rebalance_timeout_ms int32 v1+ = -1
    member_id string
    group_instance_id string v5+ null = null
    protocol_type string
    protocols protocol[]
        name string
        metadata bytes
    reason string v8+ null = null
response
    throttle_time_ms int32 v2+
    error_code int16
    generation_id int32 = -1
    protocol_type string v7+ null = null
    protocol_name string null:7+
    leader string
    skip_assignment bool v9+
    member_id string
    members member[]
        member_id string
        group_instance_id string v5+ null = null
        metadata bytes

api Heartbeat key:12 v0-4 flexible:4
request
    group_id string
    generation_id int32
    member_id string
    group_instance_id string v3+ null = null
response
    throttle_time_ms int32 v1+
    error_code int16

api LeaveGroup key:13 v0-5 flexible:4
request
    group_id string
    member_id string v0-2
    members member[] v3+
        member_id string
        group_instance_id string null = null
        reason string v5+ null = null
response
    throttle_time_ms int32 v1+
    error_code int16
    members member[] v3+
        member_id string
        group_instance_id string null
        error_code int16

api SyncGroup key:14 v0-5 flexible:4
request
    group_id string
    generation_id int32
    member_id string
    group_instance_id string v3+ null = null
    protocol_type string v5+ null = null
    protocol_name string v5+ null = null
    assignments assignment[]
        member_id string
        assignment bytes
response
    throttle_time_ms int32 v1+
    error_code int16
    protocol_type string v5+ null = null
    protocol_name string v5+ null = null
    assignment bytes

api DescribeGroups key:15 v0-6 flexible:5
request
    groups string[]
    include_authorized_operations bool v3+
response
    throttle_time_ms int32 v1+
    groups group[]
        error_code int16
        error_message string v6+ null = null
        group_id string
        group_state string
        protocol_type string
        protocol_data string
        members member[]
            member_id string
            group_instance_id string v4+ null = null
            client_id string
            client_host string
            member_metadata bytes
            member_assignment bytes
        authorized_operations int32 v3+ = -2147483648

api ListGroups key:16 v0-5 flexible:3
request
    states_filter string[] v4+
    types_filter string[] v5+
response
    throttle_time_ms int32 v1+
    error_code int16
    groups group[]
        group_id string
        protocol_type string
        group_state string v4+
        group_type string v5+

api DeleteGroups key:42 v0-3 flexible:2
request
    groups_names string[]
response
    throttle_time_ms int32
    results result[]
        group_id string
        error_code int16
        error_message string v3+ null = null

api ConsumerGroupHeartbeat key:68 v0-1 flexible:0
request
    group_id string
    member_id string
    member_epoch int32
    instance_id string null = null
    rack_id string null = null
    rebalance_timeout_ms int32 = -1
    subscribed_topic_names string[] null = null
    subscribed_topic_regex string v1+ null = null
    server_assignor string null = null
    topic_partitions topic[] null = null
        topic_id uuid
        partitions int32[]
response
    throttle_time_ms int32
    error_code int16
    error_message string null = null
    member_id string null = null
    member_epoch int32
    heartbeat_interval_ms int32
    assignment assignment null = null
        topic_partitions topic[]
            topic_id uuid
            partitions int32[]

api ConsumerGroupDescribe key:69 v0-1 flexible:0
request
    group_ids string[]
    include_authorized_operations bool
response
    throttle_time_ms int32
    groups group[]
        error_code int16
        error_message string null = null
        group_id string
        group_state string
        group_epoch int32
        assignment_epoch int32
        assignor_name string
        members member[]
            member_id string
            instance_id string null = null
            rack_id string null = null
            member_epoch int32
            client_id string
            client_host string
            subscribed_topic_names string[]
            subscribed_topic_regex string null = null
            assignment assignment
                topic_partitions topic[]
                    topic_id uuid
                    topic_name string
                    partitions int32[]
            target_assignment assignment
            member_type int8 v1+ = -1
        authorized_operations int32 = -2147483648
