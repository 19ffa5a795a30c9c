openapi: 3.1.0
info:
  title: Varve admin API
  version: "1"
  description: |
    Offset ranges are half-open, [start, end), unless a field is named `last`. Times are
    milliseconds since 1970. Every field of a reply is always present, unless its schema says
    otherwise. An unknown field or parameter in a request is an error that names the nearest.
    `x-permission` is the resource and operation that an ACL must allow, or `login` for any caller.
    See docs/api.md.
servers: [{url: "http://127.0.0.1:9644"}]
security: [{}, {basic: []}, {bearer: []}]

paths:
  /ready:
    get:
      summary: Whether the broker serves clients. Never needs a login
      x-permission: none
      security: []
      responses:
        "200": {description: Ready, content: {text/plain: {}}}
        "503": {description: "Starting, stopping, or cut off from etcd", content: {text/plain: {}}}
  /metrics:
    get:
      summary: Metrics in Prometheus's text format
      x-permission: cluster:describe
      responses:
        "200": {description: The page, content: {text/plain: {}}}
        default: &error
          description: The request failed, and changed nothing
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  /v1:
    get:
      summary: The routes, with the permission that each needs
      x-permission: login
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Routes"}}}}
        default: *error
  /v1/openapi.yaml:
    get:
      summary: This file
      x-permission: login
      responses:
        "200": {description: The file, content: {application/yaml: {}}}
        default: *error

  # The broker
  /v1/broker:
    get:
      summary: The broker's identity, addresses and state
      x-permission: login
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Broker"}}}}
        default: *error
  /v1/broker/config:
    get:
      summary: The broker's settings. Secrets are null
      x-permission: cluster:describe_configs
      responses:
        "200": &configs {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Configs"}}}}
        default: *error
  /v1/broker/stats:
    get:
      summary: Counters since the start. Subtract two samples to get rates and recent latency
      x-permission: cluster:describe
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}}
        default: *error
  /v1/topic-defaults:
    get:
      summary: Every key of a topic's configuration, with the value that a new topic gets
      x-permission: cluster:describe_configs
      responses: {"200": *configs, default: *error}

  # Topics
  /v1/topics:
    get:
      summary: The topics that the caller may describe
      x-permission: login
      parameters:
        - &limit {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
        - &cursor {name: cursor, in: query, schema: {type: string}, description: "`next` of the page before"}
        - &skip {name: skip, in: query, schema: {type: integer, minimum: 0, default: 0}, description: Items to pass over}
        - &contains {name: contains, in: query, schema: {type: string}, description: "Part of the name, in any case"}
        - {name: internal, in: query, schema: {type: boolean, default: false}, description: Include internal topics}
        - {name: sort, in: query, schema: {enum: [name, size, records, partitions], default: name}, description: Numbers sort largest first}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/TopicPage"}}}}
        default: *error
    post:
      summary: Create a topic
      x-permission: topic:create
      description: Create on the cluster will do too.
      parameters:
        - &dry_run {name: dry_run, in: query, schema: {type: boolean, default: false}, description: "Check and report, but change nothing"}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string}
                partition_count: {type: integer, minimum: 1, description: "Default: num.partitions"}
                config: {type: object, additionalProperties: {type: [string, number, boolean]}}
      responses:
        "200": &topic_change {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/TopicChange"}}}}
        default: *error
  /v1/topics/{topic}:
    parameters:
      - &topic {name: topic, in: path, required: true, schema: {type: string}}
    get:
      summary: One topic
      x-permission: topic:describe
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Topic"}}}}
        default: *error
    delete:
      summary: Delete a topic
      x-permission: topic:delete
      parameters:
        - *dry_run
        - {name: purge, in: query, schema: {type: boolean, default: false}, description: "Take no snapshot, and answer once the bytes are gone"}
      responses:
        "200": &removal {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Removal"}}}}
        default: *error
  /v1/topics/{topic}/config:
    parameters: [*topic]
    get:
      summary: A topic's configuration
      x-permission: topic:describe_configs
      responses: {"200": *configs, default: *error}
    patch:
      summary: Set keys. A null takes a key back to its default
      x-permission: topic:alter_configs
      parameters: [*dry_run]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [config]
              properties:
                config: {type: object, additionalProperties: {type: [string, number, boolean, "null"]}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/ConfigChange"}}}}
        default: *error
  /v1/topics/{topic}/grow:
    parameters: [*topic]
    post:
      summary: Add partitions
      x-permission: topic:alter
      parameters: [*dry_run]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [partition_count]
              properties:
                partition_count: {type: integer, description: The new total}
      responses: {"200": *topic_change, default: *error}
  /v1/topics/{topic}/trim:
    parameters: [*topic]
    post:
      summary: Remove the records before a position
      x-permission: topic:delete
      parameters: [*dry_run]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: Give one of `to`, `offset` and `timestamp_ms`
              properties:
                partitions: &partitions {type: array, items: {type: integer}, description: "Default: all"}
                to: {enum: [start, end]}
                offset: {type: integer, description: The first offset that is kept}
                timestamp_ms: {type: integer, description: Keep from the first record with this timestamp or a later one}
      responses: {"200": *removal, default: *error}
  /v1/topics/{topic}/partitions:
    parameters: [*topic]
    get:
      summary: A topic's partitions, in order
      x-permission: topic:describe
      parameters: [*limit, *cursor, *skip]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/PartitionPage"}}}}
        default: *error
  /v1/topics/{topic}/partitions/{partition}/log:
    parameters:
      - *topic
      - {name: partition, in: path, required: true, schema: {type: integer}}
    get:
      summary: The layout of a partition's log, and where each group stands in it
      x-permission: topic:describe
      parameters:
        - {name: start, in: query, schema: {type: integer}, description: Show only extents that end after this offset}
        - {name: end, in: query, schema: {type: integer}, description: Show only extents that begin before this offset}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 500}, description: "With more extents than this, neighbours share a span"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Log"}}}}
        default: *error

  # Records
  /v1/topics/{topic}/records:
    parameters: [*topic]
    get:
      summary: Read records. The parameters are the fields of RecordQuery
      x-permission: topic:read
      parameters:
        - {name: partitions, in: query, explode: false, schema: *partitions}
        - {name: direction, in: query, schema: {enum: [forward, backward]}}
        - {name: from, in: query, schema: {enum: [start, end]}}
        - {name: offset, in: query, schema: {type: integer}}
        - {name: timestamp_ms, in: query, schema: {type: integer}}
        - {name: cursor, in: query, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer}}
        - {name: contains, in: query, schema: {type: string}}
        - {name: key, in: query, schema: {type: string}}
        - {name: isolation, in: query, schema: {enum: [read_committed, read_uncommitted]}}
        - {name: field_bytes_max, in: query, schema: {type: integer}}
      responses:
        "200": &records {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/RecordPage"}}}}
        default: *error
    post:
      summary: Append records to one partition, all or none. Answers once they are durable
      x-permission: topic:write
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [records]
              properties:
                partition:
                  type: integer
                  description: "Default: where Java's producer puts the keys, which must then agree. Without keys, any"
                records:
                  type: array
                  minItems: 1
                  maxItems: 10000
                  items:
                    type: object
                    properties:
                      key: &bytes_in {$ref: "#/components/schemas/BytesIn"}
                      value: *bytes_in
                      timestamp_ms: {type: integer, description: "Default: now"}
                      headers:
                        type: array
                        items: {type: object, required: [key], properties: {key: *bytes_in, value: *bytes_in}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Produced"}}}}
        default: *error
  /v1/topics/{topic}/records/query:
    parameters: [*topic]
    post:
      summary: Read records. Unlike a URL, a body has room for the cursor of thousands of partitions
      x-permission: topic:read
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/RecordQuery"}}}}
      responses: {"200": *records, default: *error}

  # Groups
  /v1/groups:
    get:
      summary: The groups that the caller may describe
      x-permission: login
      parameters:
        - *limit
        - *cursor
        - *skip
        - *contains
        - {name: topic, in: query, schema: {type: string}, description: "Only groups with offsets in this topic, and only their lag in it"}
        - {name: sort, in: query, schema: {enum: [name, lag], default: name}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/GroupPage"}}}}
        default: *error
  /v1/groups/{group}:
    parameters:
      - &group {name: group, in: path, required: true, schema: {$ref: "#/components/schemas/Ref"}}
    get:
      summary: One group, with its members
      x-permission: group:describe
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/GroupDetail"}}}}
        default: *error
    delete:
      summary: Delete a group that has no members, with its offsets
      x-permission: group:delete
      parameters: [*dry_run]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/GroupDeletion"}}}}
        default: *error
  /v1/groups/{group}/offsets:
    parameters: [*group]
    get:
      summary: The partitions that a group has committed or been assigned, with their lag
      x-permission: group:describe
      parameters: [*limit, *cursor, *skip, {name: topic, in: query, schema: {type: string}}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/GroupOffsetPage"}}}}
        default: *error
  /v1/groups/{group}/seek:
    parameters: [*group]
    post:
      summary: Move the offsets of a group that has no members. Creates the group if need be
      x-permission: group:read
      description: It also needs Read on each topic. A position outside the log becomes the nearer end.
      parameters: [*dry_run]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: Give one of `to`, `offset`, `timestamp_ms` and `shift`
              properties:
                topics: {type: array, items: {type: string}, description: "Default: those in which it has offsets"}
                partitions: *partitions
                to: {enum: [start, end]}
                offset: {type: integer}
                timestamp_ms: {type: integer}
                shift: {type: integer, description: Added to the committed offset}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Seek"}}}}
        default: *error

  # Transactions
  /v1/transactions:
    get:
      summary: The transactional ids that the caller may describe
      x-permission: login
      parameters:
        - *limit
        - *cursor
        - *skip
        - *contains
        - {name: state, in: query, schema: {$ref: "#/components/schemas/TransactionState"}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/TransactionPage"}}}}
        default: *error
  /v1/transactions/{transaction}:
    parameters:
      - &transaction {name: transaction, in: path, required: true, schema: {$ref: "#/components/schemas/Ref"}}
    get:
      summary: One transactional id
      x-permission: transactional_id:describe
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Transaction"}}}}
        default: *error
  /v1/transactions/{transaction}/abort:
    parameters: [*transaction]
    post:
      summary: Abort the open transaction, and fence its producer
      x-permission: transactional_id:write
      parameters: [*dry_run]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Abort"}}}}
        default: *error

  # History
  /v1/snapshots:
    get:
      summary: The snapshots in which the caller may describe a topic, newest first
      x-permission: login
      parameters: [*limit, *cursor, *skip, *contains, {name: topic, in: query, schema: {type: string}, description: Only those that hold this topic}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/SnapshotPage"}}}}
        default: *error
    post:
      summary: Take a snapshot
      x-permission: cluster:alter
      parameters: [*dry_run]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string}
                topics: {type: array, items: {type: string}, description: "Default: all"}
                expire_after_ms: {type: integer, minimum: 1, description: "Default: never"}
      responses:
        "200": &snapshot_change {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/SnapshotChange"}}}}
        default: *error
  /v1/snapshots/{snapshot}:
    parameters:
      - &snapshot {name: snapshot, in: path, required: true, schema: {type: string}}
    get:
      summary: One snapshot
      x-permission: login
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}}
        default: *error
    delete:
      summary: Delete a snapshot
      x-permission: cluster:alter
      parameters: [*dry_run]
      responses: {"200": *snapshot_change, default: *error}
  /v1/snapshots/{snapshot}/topics:
    parameters: [*snapshot]
    get:
      summary: The topics in a snapshot that the caller may describe
      x-permission: login
      parameters: [*limit, *cursor, *skip, *contains]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/SnapshotTopicPage"}}}}
        default: *error
  /v1/topics/{topic}/fork:
    parameters: [*topic]
    post:
      summary: Make a new topic with the same records at the same offsets
      x-permission: topic:read
      description: It also needs Create and Write on the new topic. An undo snapshot, or one of a topic since deleted, needs Delete on the source.
      parameters: [*dry_run]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string, description: Of the new topic}
                snapshot: {type: string}
                at_ms: &at_ms {type: integer, description: "By the broker's clock, to the second"}
      responses:
        "200": &new_topic {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/NewTopic"}}}}
        default: *error
  /v1/topics/{topic}/rewind:
    parameters: [*topic]
    post:
      summary: Put a topic's content back as it was
      x-permission: topic:delete
      description: With a snapshot it also needs Write on the topic, and with `groups` Read on each group.
      parameters: [*dry_run]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: Give `snapshot`, or `at_ms`, or `partition` with `offset`
              properties:
                snapshot: {type: string}
                groups: {type: boolean, default: false, description: "With a snapshot, also restore the offsets of groups"}
                at_ms: *at_ms
                partition: {type: integer}
                offset: {type: integer, description: The first that is removed}
      responses: {"200": *removal, default: *error}
  /v1/topics/{topic}/cut:
    parameters: [*topic]
    post:
      summary: Remove a range of offsets
      x-permission: topic:delete
      parameters: [*dry_run]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [partition, first_offset, last_offset]
              properties:
                partition: {type: integer}
                first_offset: {type: integer}
                last_offset: {type: integer, description: It is removed too}
                purge: {type: boolean, default: false}
      responses: {"200": *removal, default: *error}
  /v1/deleted-topics:
    get:
      summary: The deleted topics that can be brought back, newest first
      x-permission: login
      parameters: [*limit, *cursor, *skip, *contains]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/DeletedTopicPage"}}}}
        default: *error
  /v1/topics/{topic}/undelete:
    parameters: [*topic]
    post:
      summary: Bring back the topic that was last deleted under this name
      x-permission: topic:delete
      description: It also needs Create on the name that the topic gets. A new name needs Write too, and Read on the old one.
      parameters: [*dry_run]
      requestBody:
        required: false
        content:
          application/json:
            schema: {type: object, properties: {name: {type: string, description: "Default: its old name"}}}
      responses: {"200": *new_topic, default: *error}
  /v1/topics/{topic}/lookup:
    parameters: [*topic]
    post:
      summary: The latest committed record of a key in a compacted topic
      x-permission: topic:read
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [key]
              properties:
                key: *bytes_in
                partition: {type: integer, description: "Default: all"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Lookup"}}}}
        default: *error
  /v1/restore-point:
    get:
      summary: The latest restore point in the bucket
      x-permission: cluster:describe
      responses:
        "200": &restore_point {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/RestorePoint"}}}}
        default: *error
    post:
      summary: Write a restore point that holds all that has been acknowledged
      x-permission: cluster:alter
      responses: {"200": *restore_point, default: *error}

  # The cluster
  /v1/cluster:
    get:
      summary: The brokers, and what each leads. A single broker lists itself
      x-permission: cluster:describe
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Cluster"}}}}
        default: *error
  /v1/cluster/brokers/{broker}/drain:
    parameters:
      - {name: broker, in: path, required: true, description: Its node id, schema: {type: integer}}
    post:
      summary: Have a broker pass on all that it leads. The reply does not wait for that
      x-permission: cluster:alter
      parameters: [*dry_run]
      responses:
        "200": &drain {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Drain"}}}}
        default: *error
    delete:
      summary: Let a drained broker lead partitions again
      x-permission: cluster:alter
      parameters: [*dry_run]
      responses: {"200": *drain, default: *error}
  /v1/cluster/upgrade:
    post:
      summary: Raise the cluster's format to the highest that every broker knows. It never falls again
      x-permission: cluster:alter
      parameters: [*dry_run]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Upgrade"}}}}
        default: *error

  # Access
  /v1/whoami:
    get:
      summary: Who the caller is
      x-permission: login
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Caller"}}}}
        default: *error
  /v1/users:
    get:
      summary: The users that have a password
      x-permission: cluster:describe
      parameters: [*limit, *cursor, *skip, *contains]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/UserPage"}}}}
        default: *error
  /v1/users/{user}:
    parameters:
      - {name: user, in: path, required: true, schema: {$ref: "#/components/schemas/Ref"}}
    put:
      summary: Create a user, or replace its password under every mechanism
      x-permission: cluster:alter
      parameters: [*dry_run]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [password]
              properties:
                password: {type: string, minLength: 1}
      responses:
        "200": &user_change {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/UserChange"}}}}
        default: *error
    delete:
      summary: Delete a user's password. Its ACLs stay
      x-permission: cluster:alter
      parameters: [*dry_run]
      responses: {"200": *user_change, default: *error}
  /v1/acls:
    get:
      summary: The ACLs that pass a filter
      x-permission: cluster:describe
      parameters:
        - *limit
        - *cursor
        - *skip
        - &acl_1 {name: resource_type, in: query, schema: &resource_type {enum: [topic, group, cluster, transactional_id, delegation_token, user]}}
        - &acl_2 {name: resource_name, in: query, schema: {type: string}}
        - &acl_3 {name: pattern_type, in: query, schema: {enum: [literal, prefixed, match]}, description: "`match` finds all that apply to the name"}
        - &acl_4 {name: principal, in: query, schema: {type: string}}
        - &acl_5 {name: host, in: query, schema: {type: string}}
        - &acl_6
          name: operation
          in: query
          schema: &operation
            enum: [all, read, write, create, delete, alter, describe, cluster_action, describe_configs,
                   alter_configs, idempotent_write, create_tokens, describe_tokens, two_phase_commit]
        - &acl_7 {name: permission, in: query, schema: &permission {enum: [allow, deny]}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/AclPage"}}}}
        default: *error
    post:
      summary: Add ACLs
      x-permission: cluster:alter
      parameters: [*dry_run]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [acls]
              properties:
                acls:
                  type: array
                  minItems: 1
                  items:
                    type: object
                    required: [resource_type, principal, operation]
                    properties:
                      resource_type: *resource_type
                      resource_name: {type: string, description: Needed except for the cluster}
                      pattern_type: {enum: [literal, prefixed], default: literal}
                      principal: {type: string, examples: ["User:billing"]}
                      host: {type: string, default: "*"}
                      operation: *operation
                      permission: {enum: [allow, deny], default: allow}
      responses:
        "200": &acl_change {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/AclChange"}}}}
        default: *error
    delete:
      summary: Delete the ACLs that pass a filter
      x-permission: cluster:alter
      parameters:
        - *dry_run
        - {name: all, in: query, schema: {type: boolean, default: false}, description: Needed if there is no filter}
        - *acl_1
        - *acl_2
        - *acl_3
        - *acl_4
        - *acl_5
        - *acl_6
        - *acl_7
      responses: {"200": *acl_change, default: *error}
  /v1/quotas:
    get:
      summary: The quotas
      x-permission: cluster:describe_configs
      parameters: [*limit, *cursor, *skip]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/QuotaPage"}}}}
        default: *error
    patch:
      summary: Set the quotas of a user, a client id or a pair of them. A null removes a rate
      x-permission: cluster:alter_configs
      parameters: [*dry_run]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                user: &entity {type: [string, "null"], description: "`<default>` stands for each that has no quota of its own"}
                client_id: *entity
                producer_byte_rate: &rate {type: [integer, "null"], minimum: 1}
                consumer_byte_rate: *rate
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/QuotaChange"}}}}
        default: *error

components:
  securitySchemes:
    basic: {type: http, scheme: basic}
    bearer: {type: http, scheme: bearer, bearerFormat: JWT}
  schemas:
    Error:
      properties:
        error:
          properties:
            code:
              enum: [invalid, login_required, denied, not_found, method_not_allowed, exists, conflict,
                     too_large, unsupported_media_type, limit, throttled, disabled, storage, unavailable, internal]
            message: {type: string, description: A sentence for people. It includes the field and the suggestion}
            field: {type: [string, "null"], examples: ["records[2].key", "config.retention.ms"]}
            suggestion: {type: [string, "null"], description: The nearest name that exists}
    Routes:
      properties:
        items: {type: array, items: {properties: {method: {type: string}, path: {type: string}, permission: {type: string}}}}
    Ref:
      type: string
      description: >-
        A name, percent-encoded for a path. The names "", "." and ".." are written @, @. and @..
        A reply's `ref` is ready for use.
    Bytes:
      description: Null, or `text` if the bytes are UTF-8 without NUL, or else `base64`
      oneOf:
        - type: "null"
        - properties: {text: &string {type: string}, size_bytes: &integer {type: integer}, truncated: &boolean {type: boolean}}
        - properties: {base64: *string, size_bytes: *integer, truncated: *boolean}
    BytesIn:
      description: Null, text, or an object with `text` or `base64`, such as a Bytes that is not truncated
      type: [string, object, "null"]

    Broker:
      properties:
        version: *string
        cluster_id: *string
        node_id: *integer
        started_ms: *integer
        now_ms: *integer
        data_dir: {type: string, description: "Empty, and the next null, without cluster:describe_configs"}
        durability: {enum: [fsync, os]}
        bucket_url: &text {type: [string, "null"]}
        read_only: *boolean
        listeners:
          type: array
          items:
            properties:
              name: *string
              protocol: {enum: [PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL]}
              address: {type: string, description: The HOST:PORT that clients should use}
              sasl_mechanisms: &strings {type: array, items: *string}
        topic_count: {type: integer, description: "Of those that the caller may describe, without internal ones. So are the next three"}
        partition_count: *integer
        size_bytes: *integer
        local_bytes: *integer
        disk_size_bytes: *integer
        disk_free_bytes: *integer
        problems: {type: array, items: *string, description: Sentences. Empty if all is well}
    Stats:
      properties:
        now_ms: *integer
        uptime_ms: {type: integer, description: "Monotonic, so divide by its difference"}
        produced_records: *integer
        produced_bytes: *integer
        fetched_bytes: *integer
        request_count: *integer
        error_count: *integer
        connection_count: *integer
        cpu_ms: *integer
        resident_bytes: *integer
        disk_size_bytes: *integer
        disk_free_bytes: *integer
        latency_bounds_us: &integers {type: array, items: *integer}
        produce_latency: &histogram {$ref: "#/components/schemas/Histogram"}
        fetch_latency: *histogram
    Histogram:
      properties:
        counts: {type: array, items: *integer, description: "Not cumulative. One for each of `latency_bounds_us`, and one for all above"}
        sum_us: *integer
    Configs:
      properties:
        items:
          type: array
          items:
            properties:
              name: *string
              value: *text
              default: {type: [string, "null"], description: What the value would be if it were not set here}
              source: {enum: [topic, broker, default]}
              type: {enum: [boolean, integer, number, string, list]}
              choices: *strings
              allowed: {type: string, examples: [a whole number from 1 to 9]}
              secret: *boolean
              help: *string
    ConfigChange:
      properties:
        dry_run: *boolean
        changes: {type: array, items: {properties: {name: *string, before: *text, after: *text}}}
        discards_data: {type: boolean, description: Retention or compaction may now remove records that they kept}
        undo_ms: {type: integer, description: As in `removal`}
        removal: {$ref: "#/components/schemas/Removal", description: What retention will now remove}

    Topic:
      properties:
        name: *string
        id: *string
        internal: *boolean
        partition_count: *integer
        record_count: {type: integer, description: "Offsets in extents, so an upper bound after compaction or with transactions"}
        size_bytes: *integer
        local_bytes: {type: integer, description: On disk}
        bucket_bytes: {type: integer, description: In the bucket. Some may be on disk too}
        cleanup_policy: *string
        retention_ms: *integer
        retention_bytes: *integer
        tiered: *boolean
    TopicPage:
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Topic"}}
        total: &total {type: integer, description: On all pages}
        next: &next {type: [string, "null"], description: "The cursor of the next page, or null"}
    TopicChange:
      properties: {dry_run: *boolean, name: *string, partition_count: *integer}
    NewTopic:
      properties:
        dry_run: *boolean
        name: *string
        partition_count: *integer
        size_bytes: *integer
        at_ms: &understood {type: [integer, "null"], description: "The instant that `at_ms` was taken for"}
        groups: {type: array, items: *string, description: Whose offsets come back}
        warnings: *strings
    Partition:
      properties:
        partition: *integer
        leader: {type: [integer, "null"], description: The node id of the broker that leads it}
        start_offset: *integer
        stable_offset: *integer
        end_offset: *integer
        leader_epoch: *integer
        record_count: *integer
        extent_count: *integer
        size_bytes: *integer
        local_bytes: *integer
        bucket_bytes: *integer
    PartitionPage:
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Partition"}}, total: *total, next: *next}
    Log:
      properties:
        partition: {$ref: "#/components/schemas/Partition"}
        version: *integer
        compacted_offset: {type: integer, description: Compaction has covered the offsets below this}
        spans:
          type: array
          description: In order. Each is one extent, or several neighbours. Offsets between two are a hole
          items:
            properties:
              start_offset: *integer
              end_offset: *integer
              extent_count: *integer
              place: {enum: [disk, both, bucket, mixed]}
              size_bytes: *integer
              local_bytes: *integer
              bucket_bytes: *integer
              gap_bytes: {type: integer, description: Dead bytes of a blob just before its extents}
              hole_count: {type: integer, description: Offsets between its extents that none holds}
              sparse: {type: boolean, description: Offsets are missing inside an extent}
              active: {type: boolean, description: Appends go here}
              aborted_count: *integer
              first_append_ms: *integer
              last_append_ms: *integer
              blob: {type: [string, "null"], description: "Null for several extents, as are the positions"}
              start_pos: &count {type: [integer, "null"]}
              end_pos: *count
        groups:
          type: array
          description: At most 1,000, the furthest behind first
          items: {properties: {name: *string, ref: *string, offset: *integer, lag: *integer}}
    Removal:
      properties:
        dry_run: *boolean
        topic: *string
        at_ms: *understood
        offset_count: {type: integer, description: In all the ranges}
        ranges:
          type: array
          description: What is removed. Partitions that lose nothing are left out
          items: {properties: {partition: *integer, start_offset: *integer, end_offset: *integer}}
        size_bytes: {type: integer, description: About how much that is}
        restored_bytes: {type: integer, description: What a rewind to a snapshot brings back}
        groups: {type: array, items: *string, description: Whose offsets are restored}
        split_transactions:
          type: array
          description: Committed transactions that lose some of their records, and keep others
          items: {properties: {partition: *integer, producer_id: *integer, first_offset: *integer}}
        undo_ms: {type: integer, description: "How long the undo snapshot is kept, also in a dry run. 0 if there is none"}
        undo_snapshot: {type: [string, "null"], description: "Holds the state before, if one was taken"}
        warnings: *strings

    RecordQuery:
      type: object
      description: Give at most one of `from`, `offset`, `timestamp_ms` and `cursor`
      properties:
        partitions: *partitions
        direction: {enum: [forward, backward], default: forward, description: Backward gives the newest first}
        from: {enum: [start, end], description: "Default: `start` going forward, and `end` going backward"}
        offset: {type: integer, description: The first to read in each partition}
        timestamp_ms: {type: integer, description: "Forward from the first record at or after it, or backward from the one before"}
        cursor: {type: string, description: "`next` or `tail` of a reply. Repeat the other fields"}
        limit: {type: integer, minimum: 1, maximum: 1000, default: 50}
        contains: {type: string, description: "In the key, the value or a header, in any case of ASCII letters"}
        key: *bytes_in
        isolation: {enum: [read_committed, read_uncommitted], default: read_committed}
        field_bytes_max: {type: integer, minimum: 0, maximum: 16777216, default: 65536, description: "Longer keys, values and headers are truncated"}
    Record:
      properties:
        partition: *integer
        offset: *integer
        timestamp_ms: *integer
        key: &bytes {$ref: "#/components/schemas/Bytes"}
        value: *bytes
        headers: {type: array, items: {properties: {key: *bytes, value: *bytes}}, description: The first 1000}
        header_count: *integer
        compression: {enum: [none, gzip, snappy, lz4, zstd, null], description: "Null in a look-up, as is the next"}
        transactional: {type: [boolean, "null"]}
    RecordPage:
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Record"}, description: Partitions are merged by timestamp}
        next: {type: string, description: "Goes on in the same direction. Going forward, poll it to follow the log"}
        done: {type: boolean, description: "Nothing more is there now. A page can be short without this, since the work for one is bounded"}
        tail: {type: string, description: A forward cursor at the end that this reply saw}
        scanned_count: *integer
    Produced:
      properties: {partition: *integer, start_offset: *integer, end_offset: *integer}
    Lookup:
      properties:
        record:
          description: Null if the key has no value. Nothing is truncated
          oneOf: [{type: "null"}, {$ref: "#/components/schemas/Record"}]
        deleted: {type: boolean, description: Its latest record is a tombstone}
        holder_count: {type: integer, description: "How many partitions have the key. Of several, the latest append wins"}

    Group:
      properties:
        name: *string
        ref: *string
        type: {type: string, examples: [classic, consumer]}
        protocol_type: *string
        state: {type: string, examples: [Empty, Stable, PreparingRebalance, Reconciling]}
        member_count: *integer
        topics: {type: array, items: *string, description: In which it has offsets}
        lag: {type: integer, description: The sum over its committed offsets}
    GroupPage:
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Group"}}, total: *total, next: *next}
    GroupDetail:
      properties:
        group: {$ref: "#/components/schemas/Group"}
        assignor: *string
        members:
          type: array
          items:
            properties:
              id: *string
              instance_id: *text
              client_id: *string
              host: *string
              assignment: &topic_partitions {type: array, items: {properties: {topic: *string, partitions: *integers}}}
    GroupOffsetPage:
      properties:
        items:
          type: array
          items:
            properties:
              topic: *string
              partition: *integer
              offset: {type: [integer, "null"], description: Null if none is committed}
              start_offset: *integer
              end_offset: *integer
              lag: {type: integer, description: "From `offset` or the log's start, whichever is later, to its end"}
              member_id: *text
              client_id: *text
              host: *text
        total: *total
        next: *next
    Seek:
      properties:
        dry_run: *boolean
        changes: {type: array, items: {properties: {topic: *string, partition: *integer, before: *count, after: *integer}}}
    GroupDeletion:
      properties: {dry_run: *boolean, group: {$ref: "#/components/schemas/Group"}}

    TransactionState: {enum: [Empty, Ongoing, PrepareCommit, PrepareAbort, CompleteCommit, CompleteAbort]}
    Transaction:
      properties:
        name: {type: string, description: The transactional id}
        ref: *string
        state: {$ref: "#/components/schemas/TransactionState"}
        producer_id: *integer
        producer_epoch: *integer
        timeout_ms: *integer
        started_ms: {type: [integer, "null"], description: Null unless a transaction is unfinished}
        topics: *topic_partitions
    TransactionPage:
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Transaction"}}, total: *total, next: *next}
    Abort:
      properties: {dry_run: *boolean, transaction: {$ref: "#/components/schemas/Transaction", description: As it was before}}

    Snapshot:
      properties:
        name: *string
        kind: {enum: [manual, scheduled, undo]}
        reason: {enum: [delete, rewind, cut, alter, null], description: What an undo snapshot was taken before}
        created_ms: *integer
        expires_ms: *count
        topic_count: *integer
        size_bytes: *integer
        exclusive_bytes: {type: integer, description: What only this snapshot holds}
    SnapshotPage:
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}, total: *total, next: *next}
    SnapshotChange:
      properties: {dry_run: *boolean, snapshot: {$ref: "#/components/schemas/Snapshot"}}
    SnapshotTopicPage:
      properties:
        items:
          type: array
          items: {properties: {name: *string, id: *string, partition_count: *integer, record_count: *integer, size_bytes: *integer}}
        total: *total
        next: *next
    DeletedTopicPage:
      properties:
        items:
          type: array
          items: {properties: {name: *string, snapshot: *string, deleted_ms: *integer, expires_ms: *count, partition_count: *integer, size_bytes: *integer}}
        total: *total
        next: *next
    RestorePoint:
      properties:
        enabled: {type: boolean, description: Whether this broker writes restore points}
        interval_ms: *integer
        taken_ms: {type: [integer, "null"], description: The time of the state that the latest holds}
        object_count: *integer
        size_bytes: {type: integer, description: Of the objects that it refers to}
        writing: {type: boolean, description: One is under way}
        failure: {type: [string, "null"], description: Why the latest attempt failed}
        restored_from_ms: {type: [integer, "null"], description: The time of the one that this run was restored from}

    Cluster:
      properties:
        enabled: {type: boolean, description: False on a single broker}
        cluster_id: {type: string}
        format: {type: [integer, "null"]}
        node_id: {type: integer, description: Of the broker that answers}
        isolated: {type: boolean, description: "It is cut off from etcd, so the rest may be out of date"}
        leaderless_count: {type: integer, description: Partitions and coordinators that no broker leads}
        brokers:
          type: array
          description: In order of node id
          items:
            properties:
              node_id: *integer
              state: {enum: [starting, serving, draining, leaving, lost]}
              controller: *boolean
              rack: {type: [string, "null"]}
              version: {type: string}
              started_ms: *integer
              admin_url: {type: [string, "null"]}
              listeners: {type: array, items: {properties: {name: {type: string}, address: {type: string}}}}
              partition_count: *integer
              coordinator_count: {type: integer, description: Its partitions of the internal topics}
    Drain:
      properties:
        dry_run: *boolean
        changed: {type: boolean, description: False if it was so already}
        cluster: {$ref: "#/components/schemas/Cluster"}
    Upgrade:
      properties: {dry_run: *boolean, before: *integer, after: *integer}

    Caller:
      properties:
        principal: {type: string, examples: ["User:ANONYMOUS"]}
        login_required: *boolean
        acls_enabled: *boolean
        super_user: *boolean
    User:
      properties:
        name: *string
        ref: *string
        bootstrap: {type: boolean, description: "Made by bootstrap.user, and so a super user"}
        credentials: {type: array, items: {properties: {mechanism: {enum: [SCRAM-SHA-256, SCRAM-SHA-512]}, iterations: *integer}}}
    UserPage:
      properties: {items: {type: array, items: {$ref: "#/components/schemas/User"}}, total: *total, next: *next}
    UserChange:
      properties: {dry_run: *boolean, existed: *boolean, user: {$ref: "#/components/schemas/User"}}
    Acl:
      properties:
        resource_type: *resource_type
        resource_name: *string
        pattern_type: {enum: [literal, prefixed]}
        principal: *string
        host: *string
        operation: *operation
        permission: *permission
    AclPage:
      properties: {items: &acls {type: array, items: {$ref: "#/components/schemas/Acl"}}, total: *total, next: *next}
    AclChange:
      properties: {dry_run: *boolean, acls: *acls}
    Quota:
      properties: {user: *entity, client_id: *entity, producer_byte_rate: *rate, consumer_byte_rate: *rate}
    QuotaPage:
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Quota"}}, total: *total, next: *next}
    QuotaChange:
      properties: {dry_run: *boolean, quota: {$ref: "#/components/schemas/Quota"}}
