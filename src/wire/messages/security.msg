# ACLs and SCRAM users.

api DescribeAcls key:29 v0-3 flexible:2
request
    resource_type_filter int8
    resource_name_filter string null
    pattern_type_filter int8 v1+ = 3
    principal_filter string null
    host_filter string null
    operation int8
    permission_type int8
response
    throttle_time_ms int32
    error_code int16
    error_message string null
    resources resource[]
        resource_type int8
        resource_name string
        pattern_type int8 v1+ = 3
        acls acl[]
            principal string
            host string
            operation int8
            permission_type int8

api CreateAcls key:30 v0-3 flexible:2
request
    creations creation[]
        resource_type int8
        resource_name string
        resource_pattern_type int8 v1+ = 3
        principal string
        host string
        operation int8
        permission_type int8
response
    throttle_time_ms int32
    results result[]
        error_code int16
        error_message string null

api DeleteAcls key:31 v0-3 flexible:2
request
    filters filter[]
        resource_type_filter int8
        resource_name_filter string null
        pattern_type_filter int8 v1+ = 3
        principal_filter string null
        host_filter string null
        operation int8
        permission_type int8
response
    throttle_time_ms int32
    filter_results filter_result[]
        error_code int16
        error_message string null
        matching_acls matching_acl[]
            error_code int16
            error_message string null
            resource_type int8
            resource_name string
            pattern_type int8 v1+ = 3
            principal string
            host string
            operation int8
            permission_type int8

api DescribeUserScramCredentials key:50 v0 flexible:0
request
    users user[] null
        name string
response
    throttle_time_ms int32
    error_code int16
    error_message string null
    results result[]
        user string
        error_code int16
        error_message string null
        credential_infos credential_info[]
            mechanism int8
            iterations int32

api AlterUserScramCredentials key:51 v0 flexible:0
request
    deletions deletion[]
        name string
        mechanism int8
    upsertions upsertion[]
        name string
        mechanism int8
        iterations int32
        salt bytes
        salted_password bytes
response
    throttle_time_ms int32
    results result[]
        user string
        error_code int16
        error_message string null
