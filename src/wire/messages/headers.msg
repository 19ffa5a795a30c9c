# What stands between a frame's size and its body.

message RequestHeader v1-2 flexible:2
    request_api_key int16
    request_api_version int16
    correlation_id int32
    client_id string null classic

message ResponseHeader v0-1 flexible:1
    correlation_id int32
