# Topic and broker settings.

api DescribeConfigs key:32 v0-4 flexible:4
request
    resources resource[]
        resource_type int8
        resource_name string
        configuration_keys string[] null
    include_synonyms bool v1+
    include_documentation bool v3+
response
    throttle_time_ms int32
    results result[]
        error_code int16
        error_message string null
        resource_type int8
        resource_name string
        configs config[]
            name string
            value string null
            read_only bool
            is_default bool v0
            config_source int8 v1+ = -1
            is_sensitive bool
            synonyms synonym[] v1+
                name string
                value string null
                source int8
            config_type int8 v3+
            documentation string v3+ null

api AlterConfigs key:33 v0-2 flexible:2
request
    resources resource[]
        resource_type int8
        resource_name string
        configs config[]
            name string
            value string null
    validate_only bool
response
    throttle_time_ms int32
    responses result[]
        error_code int16
        error_message string null
        resource_type int8
        resource_name string

api IncrementalAlterConfigs key:44 v0-1 flexible:1
request
    resources resource[]
        resource_type int8
        resource_name string
        configs config[]
            name string
            config_operation int8
            value string null
    validate_only bool
response
    throttle_time_ms int32
    responses result[]
        error_code int16
        error_message string null
        resource_type int8
        resource_name string

api ListConfigResources key:74 v0-1 flexible:0
request
    resource_types int8[] v1+
response
    throttle_time_ms int32
    error_code int16
    config_resources config_resource[]
        resource_name string
        resource_type int8 v1+ = 16
