# What the brokers of a cluster say to each other, and keep in etcd. These are Varve's own. A later
# release adds only tagged fields and new calls until the cluster's format has been raised.

message PeerFacts v0 flexible:0
    cluster_id uuid
    bucket_url string
    claim_generation int64
    claim_token int64
    first_session int32
    epoch_floor int32
    key_seed int64
    peer_secret bytes
    decoy_secret bytes
    restored_wall_ms int64

message PeerMember v0 flexible:0
    node_id int32
    rack string null
    release string
    format_max int32
    started_wall_ms int64
    peer_host string
    peer_port int32
    admin_url string null
    listeners listener[]
        name string
        host string
        port int32

message PeerSettling v0 flexible:0
    is_erasure bool

message PeerBytes v0 flexible:0
    content bytes

message PeerKafkaCall v0 flexible:0
    principal bytes
    host string
    frame bytes

message PeerAdminCall v0 flexible:0
    principal bytes
    host string
    method string
    path bytes
    query bytes null
    body bytes

message PeerAdminReply v0 flexible:0
    status int32
    content_type string
    content bytes

message PeerCreations v0 flexible:0
    topics topic[]
        name string
        is_wanted_new bool
        partition_count int32
        configs config[]
            name string
            value string
        error_code int16
        error_message string null

message PeerAdmission v0 flexible:0
    id string
    is_addition bool
    is_v2 bool
    producer_id int64
    producer_epoch int16
    partitions partition[]
        topic string
        index int32

message PeerMarkers v0 flexible:0
    number int64
    markers marker[]
        topic string
        index int32
        log_id int64
        leader_epoch int32
        is_commit bool
        producer_id int64
        producer_epoch int16
        coordinator_epoch int32
        timestamp int64

message PeerNumbers v0 flexible:0
    kind int32
    values int64[]

message PeerLogs v0 flexible:0
    logs log[]
        is_led bool
        start_offset int64
        stable_offset int64
        end_offset int64
        leader_epoch int32
        offset_count int64
        extent_count int64
        size_bytes int64
        local_bytes int64
        bucket_bytes int64
        image bytes

message PeerRead v0 flexible:0
    blob_id int64
    is_index bool
    pos int64
    size int32

message PeerMoves v0 flexible:0
    moves move[]
        log_id int64
        epoch int32
        session int32

message PeerOffsets v0 flexible:0
    mode int8
    has_members bool
    shards int32[]
    topics topic[]
        name string
        id uuid
        partition_count int32
        offsets offset[]
            group_id string
            partition int32
            leader_epoch int32
            offset int64
            metadata bytes

message PeerGroups v0 flexible:0
    groups group[]
        id string
        member_count int32
        topics topic[]
            name string
            offsets offset[]
                partition int32
                offset int64
                commit_wall_ms int64
                topic_id uuid

message PeerName v0 flexible:0
    name string null

message PeerTxns v0 flexible:0
    txns txn[]
        id string
        state bytes
