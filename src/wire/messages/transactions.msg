# Producer ids and transactions.

api InitProducerId key:22 v0-5 flexible:2
request
    transactional_id string null
    transaction_timeout_ms int32
    producer_id int64 v3+ = -1
    producer_epoch int16 v3+ = -1
response
    throttle_time_ms int32
    error_code int16
    producer_id int64 = -1
    producer_epoch int16

api AddPartitionsToTxn key:24 v0-5 flexible:3
request
    transactions transaction[] v4+
        transactional_id string
        producer_id int64
        producer_epoch int16
        verify_only bool
        topics topic[]
            name string
            partitions int32[]
    v3_and_below_transactional_id string v0-3
    v3_and_below_producer_id int64 v0-3
    v3_and_below_producer_epoch int16 v0-3
    v3_and_below_topics topic[] v0-3
response
    throttle_time_ms int32
    error_code int16 v4+
    results_by_transaction transaction[] v4+
        transactional_id string
        topic_results topic[]
            name string
            results_by_partition partition[]
                partition_index int32
                partition_error_code int16
    results_by_topic_v3_and_below topic[] v0-3

api AddOffsetsToTxn key:25 v0-4 flexible:3
request
    transactional_id string
    producer_id int64
    producer_epoch int16
    group_id string
response
    throttle_time_ms int32
    error_code int16

api EndTxn key:26 v0-5 flexible:3
request
    transactional_id string
    producer_id int64
    producer_epoch int16
    committed bool
response
    throttle_time_ms int32
    error_code int16
    producer_id int64 v5+ = -1
    producer_epoch int16 v5+ = -1

api TxnOffsetCommit key:28 v0-6 flexible:3
request
    transactional_id string
    group_id string
    producer_id int64
    producer_epoch int16
    generation_id_or_member_epoch int32 v3+ = -1
    member_id string v3+
    group_instance_id string v3+ null = null
    topics topic[]
        name string v0-5
        topic_id uuid v6+
        partitions partition[]
            partition_index int32
            committed_offset int64
            committed_leader_epoch int32 v2+ = -1
            committed_metadata string null
response
    throttle_time_ms int32
    topics topic[]
        name string v0-5
        topic_id uuid v6+
        partitions partition[]
            partition_index int32
            error_code int16

api DescribeProducers key:61 v0 flexible:0
request
    topics topic[]
        name string
        partition_indexes int32[]
response
    throttle_time_ms int32
    topics topic[]
        name string
        partitions partition[]
            partition_index int32
            error_code int16
            error_message string null = null
            active_producers active_producer[]
                producer_id int64
                producer_epoch int32
                last_sequence int32 = -1
                last_timestamp int64 = -1
                coordinator_epoch int32
                current_txn_start_offset int64 = -1

api DescribeTransactions key:65 v0 flexible:0
request
    transactional_ids string[]
response
    throttle_time_ms int32
    transaction_states transaction_state[]
        error_code int16
        transactional_id string
        transaction_state string
        transaction_timeout_ms int32
        transaction_start_time_ms int64
        producer_id int64
        producer_epoch int16
        topics topic[]
            topic string
            partitions int32[]

api ListTransactions key:66 v0-2 flexible:0
request
    state_filters string[]
    producer_id_filters int64[]
    duration_filter int64 v1+ = -1
    transactional_id_pattern string v2+ null = null
response
    throttle_time_ms int32
    error_code int16
    unknown_state_filters string[]
    transaction_states transaction_state[]
        transactional_id string
        producer_id int64
        transaction_state string

api WriteTxnMarkers key:27 v1-2 flexible:1
request
    markers marker[]
        producer_id int64
        producer_epoch int16
        transaction_result bool
        topics topic[]
            name string
            partition_indexes int32[]
        coordinator_epoch int32
        transaction_version int8 v2+
response
    markers marker[]
        producer_id int64
        topics topic[]
            name string
            partitions partition[]
                partition_index int32
                error_code int16
