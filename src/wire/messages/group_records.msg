# Layouts stored inside other messages and in __consumer_offsets. Each follows an int16 that is
# not part of the table: its version or, for a key, its kind (0 or 1: offset commit; 2: group).

message ConsumerProtocolSubscription v0-3
    topics string[]
    user_data bytes null = null
    owned_partitions owned_partition[] v1+
        topic string
        partitions int32[]
    generation_id int32 v2+ = -1
    rack_id string v3+ null = null

message ConsumerProtocolAssignment v0-3
    assigned_partitions assigned_partition[]
        topic string
        partitions int32[]
    user_data bytes null = null

message OffsetCommitKey v0
    group string
    topic string
    partition int32

message OffsetCommitValue v0-4 flexible:4
    offset int64
    leader_epoch int32 v3+ = -1
    metadata string
    commit_timestamp int64
    expire_timestamp int64 v1 = -1
    topic_id uuid v4+ tag:0
    # Varve's own tag, since no version of Kafka's has both an expiry time and a topic id.
    expiry_wall_ms int64 v4+ tag:10000 = -1

message GroupMetadataKey v0
    group string

message GroupMetadataValue v0-4 flexible:4
    protocol_type string
    generation int32
    protocol string null
    leader string null
    current_state_timestamp int64 v2+ = -1
    members member[]
        member_id string
        group_instance_id string v3+ null = null
        client_id string
        client_host string
        rebalance_timeout int32 v1+ = -1
        session_timeout int32
        subscription bytes
        assignment bytes
