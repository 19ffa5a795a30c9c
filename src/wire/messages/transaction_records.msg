# Layouts stored in __transaction_state. Each follows an int16 that is not part of the table: its
# version.

message TransactionLogKey v0
    transactional_id string

message TransactionLogValue v0-1 flexible:1
    producer_id int64
    previous_producer_id int64 v1+ tag:0 = -1
    next_producer_id int64 v1+ tag:1 = -1
    producer_epoch int16
    timeout_ms int32
    state int8
    topics topic[] null
        name string
        partitions int32[]
    update_timestamp int64
    start_timestamp int64
    client_transaction_version int16 v1+ tag:2
    next_producer_epoch int16 v1+ tag:3 = -1
    last_producer_epoch int16 v1+ tag:10000 = -1
