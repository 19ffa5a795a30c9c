# How __consumer_offsets holds the groups of the consumer protocol. A key follows an int16 kind,
# and a value an int16 version. Kinds 3 (epoch) and 6 (target epoch) have a GroupMetadataKey; kinds
# 5 (member), 7 (target) and 8 (current assignment) have a ConsumerMemberKey.

message ConsumerMemberKey v0
    group string
    member_id string

message ConsumerEpochValue v0 flexible:0
    epoch int32
    topics_hash int64 tag:0

message ConsumerMemberValue v0 flexible:0
    instance_id string null = null
    rack_id string null = null
    client_id string
    client_host string
    topic_names string[]
    topic_regex string null = null
    rebalance_timeout_ms int32 = -1
    assignor string null = null
    classic classic null tag:0 = null
        session_timeout_ms int32
        protocols protocol[]
            name string
            metadata bytes

message ConsumerTargetEpochValue v0 flexible:0
    epoch int32
    assignment_timestamp int64 tag:0

message ConsumerTargetValue v0 flexible:0
    topics topic[]
        topic_id uuid
        partitions int32[]

message ConsumerCurrentValue v0 flexible:0
    epoch int32
    previous_epoch int32
    state int8
    assigned topic[]
        topic_id uuid
        partitions int32[]
        epochs int32[] null tag:0
    revoking topic[]
