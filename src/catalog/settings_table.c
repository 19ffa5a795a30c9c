/* The broker's own settings. Those that are defaults of topics' keys are in topic_keys.c. */
#include "catalog/settings.h"

#define FIELD(name) offsetof(struct broker_settings, name)
#define NO_FIELD SETTING_NO_FIELD
#define NO_EFFECT "Accepted for Kafka's configuration files. It has no effect."

static const char *const log_levels[] = {"debug", "info", "warn", "error", "off", NULL};
static const char *const log_formats[] = {"text", "json", NULL};
static const char *const client_auths[] = {"none", "requested", "required", NULL};
const char *const sasl_mechanism_names[] = {"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512",
                                            "OAUTHBEARER", NULL};
static const char *const durabilities[] = {"fsync", "os", NULL};
static const char *const audit_targets[] = {"file", "stderr", "off", NULL};
static const char *const addressings[] = {"auto", "path", "virtual", NULL};
static const char *const key_sources[] = {"auto", "container", "instance", NULL};
static const char *const encryptions[] = {"default", "sse-s3", "sse-kms", NULL};

static bool check_data_dir(struct bytes text, struct error *err) {
    if (text.size > 0 && memchr(text.data, ',', text.size) == NULL) return true;
    return error_set(err, ERR_INVALID, "it must name one directory, without a comma");
}

/* A bare name would match nobody, and lock its owner out without a word. */
static bool check_super_users(struct bytes text, struct error *err) {
    while (text.size > 0) {
        const uint8_t *end = memchr(text.data, ';', text.size);
        size_t size = end == NULL ? text.size : (size_t)(end - text.data);
        struct bytes user = setting_trim(bytes_slice(text, 0, size));
        if (user.size > 0 && (user.size <= 5 || memcmp(user.data, "User:", 5) != 0)) {
            return error_set(err, ERR_INVALID, "%s must have the form User:NAME", QUOTED(user));
        }
        text = bytes_from(text, MIN(size + 1, text.size));
    }
    return true;
}

/* Without the slash, one cluster's keys could be among another's. */
static bool check_prefix(struct bytes text, struct error *err) {
    return (text.size > 0 && text.data[text.size - 1] == '/') ||
           error_set(err, ERR_INVALID, "it must end in a slash");
}

/* Name, type, field, default, least and most. A default is in plain form, without units. */
static const struct setting own_settings[] = {
    {"node.id", SETTING_INT, FIELD(node_id), "1", 0, INT32_MAX,
     .help = "The id by which clients know this broker. Unless it is set, a cluster gives the "
             "lowest that is free."},
    {"broker.rack", SETTING_STRING, FIELD(rack), .help = "The rack that clients are told of."},
    {"log.dirs", SETTING_STRING, FIELD(data_dir), "./varve-data", .check = check_data_dir,
     .help = "The one directory that holds all data. It is created if it is missing."},
    {"log.level", SETTING_CHOICE, FIELD(log_level), "info", .choices = log_levels,
     .help = "The least severe messages that are written to standard error."},
    {"log.format", SETTING_CHOICE, FIELD(log_format), "text", .choices = log_formats,
     .help = "Whether each of those messages is a line of text or a JSON object."},
    {"log.rate.limit", SETTING_INT, FIELD(log_lines_per_minute_max), "300", 0, INT32_MAX,
     .help = "The most lines a minute of each kind of message. The rest are counted. 0 for no "
             "limit."},
    {"metrics.max.series", SETTING_INT, FIELD(metrics_series_count_max), "200000", 0, INT32_MAX,
     .help = "The most series of single topics, partitions and groups on the metrics page."},
    {"memory.bytes", SETTING_LONG, FIELD(memory_bytes), "268435456", 16 * MIB, INT64_MAX,
     .help = "The memory for requests, replies and records that are not yet written. When it is "
             "short, clients are slowed."},

    {"listeners", SETTING_STRING, FIELD(listeners_text), "PLAINTEXT://127.0.0.1:9092",
     .help = "Where clients connect: a list of HOST:PORT or NAME://HOST:PORT. An empty host is "
             "every interface. Put an IPv6 address in brackets. The names SSL, SASL_PLAINTEXT "
             "and SASL_SSL turn on TLS and logins."},
    {"listener.security.protocol.map", SETTING_LIST, FIELD(protocol_map_text),
     .help = "The protocols of listeners with other names: a list of NAME:PROTOCOL. A protocol is "
             "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL."},
    {"advertised.listeners", SETTING_STRING, FIELD(advertised_listeners_text),
     .help = "The addresses that clients are told to use, where they differ from the listeners of "
             "the same names."},
    {"admin.listener", SETTING_STRING, FIELD(admin_text), "127.0.0.1:9644",
     .help = "The HOST:PORT of the admin pages, https://HOST:PORT for TLS, or off."},
    {"admin.allowed.hosts", SETTING_LIST, FIELD(admin_allowed_hosts),
     .help = "Further names by which the admin port may be reached without a login, or *. Others "
             "are refused, so that a web page cannot pose as one of them."},
    {"admin.allow.anonymous", SETTING_BOOLEAN, FIELD(is_admin_open_to_all), "false",
     .help = "Lets the admin port listen off loopback although no listener needs a login."},
    {"num.network.threads", SETTING_INT, FIELD(network_thread_count), "0", 0, 256,
     .help = "The threads that serve connections. 0 is one for each core."},
    {"num.io.threads", SETTING_INT, FIELD(io_thread_count), "16", 1, 1024,
     .help = "The most threads that wait for the disk."},
    {"socket.request.max.bytes", SETTING_INT, FIELD(socket_request_max_bytes), "104857600", 1,
     INT32_MAX, .help = "The largest request. A larger one closes its connection."},
    {"socket.stall.timeout.ms", SETTING_INT, FIELD(socket_stall_timeout_ms), "10000", 1, INT32_MAX,
     .help = "How long a client may stall within a request or reply while others wait for memory. "
             "Otherwise it may stall three times as long."},
    {"connections.max.idle.ms", SETTING_LONG, FIELD(connections_max_idle_ms), "600000", -1,
     INT64_MAX, .help = "How long an idle connection stays open. -1 is for ever."},
    {"max.connections", SETTING_INT, FIELD(max_connections), "100000", 1, INT32_MAX,
     .help = "The most client connections. Further ones are closed at once."},
    {"max.connections.per.ip", SETTING_INT, FIELD(address_connection_count_max), "20000", 0,
     INT32_MAX, .help = "The most connections from one address."},
    {"max.connections.per.ip.overrides", SETTING_LIST, FIELD(address_connection_overrides),
     .help = "Other limits for some addresses: a list of ADDRESS:COUNT."},

    {"ssl.certificate.location", SETTING_STRING, FIELD(tls.certificate_file),
     .help = "The PEM file with the broker's certificate, then any intermediate ones. SIGHUP reads "
             "it, the key and the authorities again."},
    {"ssl.key.location", SETTING_STRING, FIELD(tls.key_file),
     .help = "The PEM file with the certificate's private key."},
    {"ssl.key.password", SETTING_STRING, FIELD(tls.key_password), .is_secret = true,
     .help = "The key's password, if it is encrypted."},
    {"ssl.ca.location", SETTING_STRING, FIELD(tls.ca_file),
     .help = "The PEM file with the authorities that may sign clients' certificates."},
    {"ssl.client.auth", SETTING_CHOICE, FIELD(tls_client_auth), "none", .choices = client_auths,
     .help = "Whether clients of SSL listeners show a certificate. SASL_SSL listeners ask for "
             "none."},
    {"ssl.principal.mapping.rules", SETTING_STRING, FIELD(tls_subject_rules), "DEFAULT",
     .help = "How a certificate's subject becomes a user's name: a list of "
             "RULE:PATTERN/REPLACEMENT/ and DEFAULT, which keeps the subject."},
    {"sasl.enabled.mechanisms", SETTING_CHOICES, FIELD(sasl_mechanisms),
     "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", .choices = sasl_mechanism_names,
     .help = "How clients may log in. Unless it is set, a JWKS URL adds OAUTHBEARER."},
    {"bootstrap.user", SETTING_STRING, FIELD(bootstrap_user), .is_secret = true,
     .help = "NAME:PASSWORD of a super user to create if it is missing. Give it in a file or a "
             "variable, since other users can see flags."},
    {"sasl.oauthbearer.jwks.endpoint.url", SETTING_STRING, FIELD(tokens.keys_url),
     .help = "The keys that sign bearer tokens: file:///PATH or an https URL."},
    {"sasl.oauthbearer.jwks.endpoint.ca.location", SETTING_STRING, FIELD(tokens.keys_ca_file),
     .help = "The PEM certificates to trust for that URL, if not the system's."},
    {"sasl.oauthbearer.jwks.endpoint.refresh.ms", SETTING_LONG, FIELD(tokens.keys_refresh_ms),
     "3600000", 1000, INT32_MAX,
     .help = "How often the keys are read. SIGHUP or a token with an unknown key reads them too."},
    {"sasl.oauthbearer.expected.issuer", SETTING_STRING, FIELD(tokens.issuer),
     .help = "What a token's iss must be."},
    {"sasl.oauthbearer.expected.audience", SETTING_LIST, FIELD(tokens.audiences),
     .help = "A token's aud must hold one of these. Without it, a token must have no aud."},
    {"sasl.oauthbearer.sub.claim.name", SETTING_STRING, FIELD(tokens.subject_claim), "sub",
     .help = "The claim that holds the user's name."},
    {"sasl.oauthbearer.clock.skew.seconds", SETTING_INT, FIELD(tokens.clock_skew_s), "30", 0, 86400,
     .help = "How far the issuer's clock may differ from the broker's."},
    {"sasl.server.max.receive.size", SETTING_INT, FIELD(login_frame_bytes_max), "524288", 1024,
     8 * MIB, .has_units = true, .help = "The largest request before a client has logged in."},
    {"connection.login.timeout.ms", SETTING_INT, FIELD(login_timeout_ms), "30000", 1, INT32_MAX,
     .help = "How long a new connection has for its TLS handshake and its login."},
    {"connection.failed.authentication.delay.ms", SETTING_INT, FIELD(login_failure_delay_ms), "100",
     0, 10000,
     .help = "How long each failed login takes, one after another for a name and address."},
    {"connections.max.reauth.ms", SETTING_LONG, FIELD(session_ms_max), "0", 0, INT64_MAX / 2000,
     .help = "How long a SASL login lasts before the client must renew it. 0 is for ever, or "
             "until its token expires."},

    {"durability", SETTING_CHOICE, FIELD(durability), "fsync", .choices = durabilities,
     .help = "With fsync, a write is on disk before it is acknowledged. With os, it has only "
             "reached the operating system, and a power failure can lose it."},
    {"journal.bytes", SETTING_LONG, FIELD(journal_bytes), "268435456", 4 * MIB, INT64_MAX,
     .help = "The disk space of the journal. It bounds the time of a start after a crash."},
    {"journal.bypass.bytes", SETTING_LONG, FIELD(journal_bypass_bytes), "262144", 0, INT64_MAX,
     .help = "When a commit adds this much to a partition, that is written once, to the "
             "partition's file, which costs another sync. With 0, all goes to the journal too."},
    {"checkpoint.interval.ms", SETTING_LONG, FIELD(checkpoint_interval_ms), "30000", 1, INT32_MAX,
     .help = "The longest time between checkpoints, which free the journal and deleted files."},
    {"disk.reserve.bytes", SETTING_LONG, FIELD(disk_reserve_bytes), "67108864", 0, INT64_MAX,
     .help = "The free space below which producers are refused, so that deletions and offset "
             "commits still work."},
    {"bucket.url", SETTING_STRING, FIELD(bucket_url), NULL,
     .help = "Turns on tiered storage: file:///DIR or s3://BUCKET/PREFIX. Each data directory "
             "needs its own."},
    {"bucket.upload.interval.ms", SETTING_LONG, FIELD(bucket_upload_interval_ms), "3600000", -1,
     INT64_MAX,
     .help = "How long a record may wait for its segment to fill before it is uploaded. -1 for no "
             "limit."},
    {"bucket.cache.bytes", SETTING_LONG, FIELD(bucket_cache_bytes), "134217728", MIB, INT64_MAX / 2,
     .help = "The memory for what is read from the bucket, besides memory.bytes. It is given back "
             "when no one reads."},
    {"bucket.restore.point.interval.ms", SETTING_LONG, FIELD(bucket_restore_point_interval_ms),
     "900000", -1, INT64_MAX,
     .help = "How often the bucket gets a restore point, besides at each start and clean stop. "
             "Each uploads the unfinished segments. -1 for none, which also deletes the latest."},
    {"bucket.sweep.grace.ms", SETTING_LONG, FIELD(bucket_sweep_grace_ms), "600000", 0, INT32_MAX,
     .help = "How long after a start or a failed upload the bucket is swept for stray objects."},
    {"cluster.etcd", SETTING_LIST, FIELD(etcd.urls),
     .help = "Joins or founds a cluster: the URLs of etcd's members. It needs bucket.url."},
    {"cluster.etcd.prefix", SETTING_STRING, FIELD(etcd.prefix), "/varve/", .check = check_prefix,
     .help = "What the cluster's keys in etcd begin with. Each cluster needs its own."},
    {"cluster.etcd.user", SETTING_STRING, FIELD(etcd.user),
     .help = "Who to log in to etcd as, if it asks for a login."},
    {"cluster.etcd.password", SETTING_STRING, FIELD(etcd.password), .is_secret = true,
     .help = "That user's password."},
    {"cluster.etcd.ca.file", SETTING_STRING, FIELD(etcd.ca_file),
     .help = "The PEM certificates to trust for etcd, if not the system's."},
    {"cluster.etcd.certificate.file", SETTING_STRING, FIELD(etcd.certificate_file),
     .help = "The PEM certificate that the broker shows to etcd."},
    {"cluster.etcd.key.file", SETTING_STRING, FIELD(etcd.key_file),
     .help = "The PEM file with its private key."},
    {"cluster.etcd.compact.interval.ms", SETTING_LONG, FIELD(cluster_compact_interval_ms), "60000",
     -1, INT32_MAX,
     .help = "How often etcd's history is compacted, for all its users. -1 leaves that to etcd's "
             "own settings."},
    {"cluster.commit.interval.ms", SETTING_INT, FIELD(cluster_commit_interval_ms), "50", 0, 10000,
     .help = "How long writes gather for one PUT. Less is quicker, and costs more requests."},
    {"cluster.lease.ms", SETTING_INT, FIELD(cluster_lease_ms), "5000", 2000, 600000,
     .help = "How long a broker may be silent before others take its partitions. It is rounded up "
             "to a second."},
    {"cluster.join.timeout.ms", SETTING_LONG, FIELD(cluster_join_timeout_ms), "60000", -1,
     INT32_MAX, .help = "How long a start waits for etcd and the bucket. -1 is for ever."},
    {"cluster.stop.linger.ms", SETTING_INT, FIELD(cluster_stop_linger_ms), "250", 0, 30000,
     .help = "How long a stopping broker that has passed its partitions on still answers the "
             "clients that are connected, to send them to the others."},
    {"cluster.peer.listener", SETTING_STRING, FIELD(peer_listener_text),
     .help = "The HOST:PORT at which other brokers call this one. Without it: any free port on the "
             "first listener's host."},
    {"snapshot.interval.ms", SETTING_LONG, FIELD(snapshot_interval_ms), "-1", -1, INT64_MAX,
     .help = "How often a snapshot of all topics is taken. -1 or 0 is never."},
    {"snapshot.retention.ms", SETTING_LONG, FIELD(snapshot_retention_ms), "604800000", -1,
     INT64_MAX, .help = "How long each of those snapshots is kept. -1 is for ever."},
    {"snapshot.undo.ms", SETTING_LONG, FIELD(snapshot_undo_ms), "86400000", 0, INT64_MAX,
     .help = "How long the snapshot is kept that is taken before a topic is deleted, rewound, cut "
             "or given settings that discard records. 0 takes none."},
    {"max.snapshot.partitions", SETTING_INT, FIELD(snapshot_partition_count_max), "250000", 1,
     INT32_MAX, .help = "The most partitions in all snapshots together."},
    {"log.retention.check.interval.ms", SETTING_LONG, FIELD(retention_check_interval_ms), "300000",
     1, INT32_MAX, .help = "How often partitions are checked for records that have expired."},

    {"log.cleaner.enable", SETTING_BOOLEAN, FIELD(is_cleaner_enabled), "true",
     .help = "Whether logs are compacted. Without it the internal topics grow for ever."},
    {"log.cleaner.dedupe.buffer.size", SETTING_LONG, FIELD(cleaner_memory_bytes), "16777216",
     256 * KIB, INT64_MAX, .has_units = true,
     .help = "The memory of a round of compaction. Any amount serves any number of keys."},
    {"log.cleaner.backoff.ms", SETTING_LONG, FIELD(cleaner_backoff_ms), "15000", 0, INT32_MAX,
     .help = "How often logs are checked for the need of compaction."},
    {"log.cleaner.io.max.bytes.per.second", SETTING_DOUBLE, FIELD(cleaner_bytes_per_second_max),
     "1.7976931348623157E308", 1, INT64_MAX,
     .help = "The most that compaction reads and writes, both together."},
    {"log.cleaner.threads", SETTING_INT, NO_FIELD, "1", 0, INT32_MAX, .help = NO_EFFECT},
    {"log.cleaner.io.buffer.size", SETTING_INT, NO_FIELD, "524288", 0, INT32_MAX,
     .help = NO_EFFECT},
    {"log.cleaner.io.buffer.load.factor", SETTING_DOUBLE, NO_FIELD, "0.9", 0, 1, .help = NO_EFFECT},

    {"auto.create.topics.enable", SETTING_BOOLEAN, FIELD(can_auto_create_topics), "true",
     .help = "Whether a topic is created when a client first asks about it."},
    {"delete.topic.enable", SETTING_BOOLEAN, FIELD(can_delete_topics), "true",
     .help = "Whether topics can be deleted."},
    {"num.partitions", SETTING_INT, FIELD(default_partition_count), "1", 1, INT32_MAX,
     .help = "The partitions of a topic that is created without a count."},
    {"default.replication.factor", SETTING_INT, NO_FIELD, "1", 1, INT16_MAX, .help = NO_EFFECT},
    {"max.partitions", SETTING_INT, FIELD(partition_count_max), "100000", 1, 10000000,
     .help = "The most partitions in all topics together, apart from the internal ones."},
    {"max.request.partition.size.limit", SETTING_INT, FIELD(describe_partition_count_max), "2000",
     1, INT32_MAX, .help = "The most partitions in one page of DescribeTopicPartitions."},

    {"max.decompressed.batch.bytes", SETTING_LONG, FIELD(inflated_batch_bytes_max), "268435456", 1,
     INT32_MAX, .help = "The most that a compressed batch may inflate to."},
    {"fetch.max.bytes", SETTING_INT, FIELD(fetch_max_bytes), "57671680", 1024, INT32_MAX,
     .help = "The most records in one fetch. A first batch that is larger is still sent."},
    {"max.incremental.fetch.session.cache.slots", SETTING_INT, FIELD(fetch_session_count_max),
     "1000", 0, INT32_MAX, .help = "The most incremental fetch sessions."},
    {"producer.id.expiration.ms", SETTING_INT, FIELD(producer_id_expiration_ms), "86400000", 1,
     INT32_MAX, .help = "How long a partition remembers the sequence numbers of an idle producer."},
    {"producer.id.expiration.check.interval.ms", SETTING_INT,
     FIELD(producer_id_expiration_check_interval_ms), "600000", 1, INT32_MAX,
     .help = "How often idle producers are looked for."},

    {"group.initial.rebalance.delay.ms", SETTING_INT, FIELD(group_initial_rebalance_delay_ms),
     "3000", 0, INT32_MAX, .help = "How long an empty group waits for more members to join."},
    {"group.min.session.timeout.ms", SETTING_INT, FIELD(group_min_session_timeout_ms), "6000", 0,
     INT32_MAX, .help = "The shortest session timeout that a member may ask for."},
    {"group.max.session.timeout.ms", SETTING_INT, FIELD(group_max_session_timeout_ms), "1800000", 1,
     INT32_MAX, .help = "The longest session timeout that a member may ask for."},
    {"group.max.size", SETTING_INT, FIELD(group_max_size), "2147483647", 1, INT32_MAX,
     .help = "The most members of a classic group."},
    {"group.consumer.session.timeout.ms", SETTING_INT, FIELD(consumer_session_timeout_ms), "45000",
     1, INT32_MAX,
     .help = "How long a member of the consumer protocol may go without a heartbeat."},
    {"group.consumer.heartbeat.interval.ms", SETTING_INT, FIELD(consumer_heartbeat_interval_ms),
     "5000", 1, INT32_MAX, .help = "How often such a member is told to send one."},
    {"group.consumer.min.session.timeout.ms", SETTING_INT, NO_FIELD, "45000", 1, INT32_MAX,
     .help = NO_EFFECT},
    {"group.consumer.min.heartbeat.interval.ms", SETTING_INT, NO_FIELD, "5000", 1, INT32_MAX,
     .help = NO_EFFECT},
    {"group.consumer.assignment.interval.ms", SETTING_INT, FIELD(consumer_assignment_interval_ms),
     "1000", 0, INT32_MAX, .help = "The least time between two assignments of a consumer group."},
    {"group.consumer.max.size", SETTING_INT, FIELD(consumer_group_max_size), "2147483647", 1,
     INT32_MAX, .help = "The most members of a group of the consumer protocol."},
    {"offset.metadata.max.bytes", SETTING_INT, FIELD(offset_metadata_max_bytes), "4096", 0,
     INT32_MAX, .help = "The longest metadata of a committed offset."},
    {"offsets.retention.minutes", SETTING_INT, FIELD(offsets_retention_minutes), "10080", 1,
     INT32_MAX, .help = "How long committed offsets are kept once no member uses them."},
    {"offsets.retention.check.interval.ms", SETTING_LONG,
     FIELD(offsets_retention_check_interval_ms), "600000", 1, INT32_MAX,
     .help = "How often expired offsets are looked for."},
    {"offsets.topic.num.partitions", SETTING_INT, FIELD(offsets_topic_partition_count), "50", 1,
     1000, .help = "The partitions that __consumer_offsets is created with."},
    {"offsets.topic.segment.bytes", SETTING_INT, FIELD(offsets_topic_segment_bytes), "1048576", MIB,
     INT32_MAX, .help = "The segment.bytes that __consumer_offsets is created with."},
    {"offsets.topic.replication.factor", SETTING_INT, NO_FIELD, "1", 1, INT16_MAX,
     .help = NO_EFFECT},

    {"transaction.max.timeout.ms", SETTING_INT, FIELD(transaction_max_timeout_ms), "900000", 1,
     INT32_MAX, .help = "The longest transaction timeout that a producer may ask for."},
    {"transactional.id.expiration.ms", SETTING_INT, FIELD(transactional_id_expiration_ms),
     "604800000", 1, INT32_MAX, .help = "How long an unused transactional id is remembered."},
    {"transaction.state.log.num.partitions", SETTING_INT, FIELD(transaction_topic_partition_count),
     "50", 1, 1000, .help = "The partitions that __transaction_state is created with."},
    {"transaction.state.log.segment.bytes", SETTING_INT, FIELD(transaction_topic_segment_bytes),
     "1048576", MIB, INT32_MAX,
     .help = "The segment.bytes that __transaction_state is created with."},
    {"transaction.state.log.replication.factor", SETTING_INT, NO_FIELD, "1", 1, INT16_MAX,
     .help = NO_EFFECT},
    {"transaction.state.log.min.isr", SETTING_INT, NO_FIELD, "1", 1, INT32_MAX, .help = NO_EFFECT},

    {"authorizer.enable", SETTING_BOOLEAN, FIELD(has_authorizer), "false",
     .help = "Whether ACLs are checked. Without it, every client may do everything."},
    {"super.users", SETTING_STRING, FIELD(super_users), .check = check_super_users,
     .help = "Those whom no ACL binds, with semicolons between them: User:ann;User:bob."},
    {"allow.everyone.if.no.acl.found", SETTING_BOOLEAN, FIELD(is_open_without_acls), "false",
     .help = "Whether a resource that no ACL applies to is open to everyone."},
    {"audit.log", SETTING_CHOICE, FIELD(audit_target), "file", .choices = audit_targets,
     .help = "Where destructive and denied operations are recorded. file is audit/ in the data "
             "directory."},
    {"audit.log.bytes", SETTING_LONG, FIELD(audit_bytes), "16777216", 64 * KIB, INT64_MAX,
     .help =
         "The size at which an audit file is renamed and a new one begun. One old one is kept."},
    {"quota.window.num", SETTING_INT, FIELD(quota_window_count), "11", 1, 3600,
     .help = "A client that was idle may use all but one of this many windows' quota at once."},
    {"quota.window.size.seconds", SETTING_INT, FIELD(quota_window_seconds), "1", 1, 3600,
     .help = "The length of such a window."},
    {"max.acls", SETTING_INT, FIELD(acl_count_max), "200000", 1, INT32_MAX,
     .help = "The most ACLs."},
    {"max.request.items", SETTING_INT, FIELD(request_item_count_max), "500000", 1, INT32_MAX,
     .help = "The most entries in all the lists of one request. More close its connection."},
    {"max.groups", SETTING_INT, FIELD(group_count_max), "1000000", 1, INT32_MAX,
     .help = "The most groups."},
    {"group.memory.bytes", SETTING_LONG, FIELD(group_memory_bytes), "1073741824", MIB, INT64_MAX,
     .help = "The memory for groups, members and committed offsets, besides memory.bytes. When it "
             "is full, new ones are refused."},
    {"max.producers", SETTING_INT, FIELD(producer_count_max), "5000000", 1, INT32_MAX,
     .help = "The most idempotent producers, counted once in each partition that remembers them."},
    {"max.transactional.ids", SETTING_INT, FIELD(transactional_id_count_max), "1000000", 1,
     INT32_MAX, .help = "The most transactional ids that have not expired."},

    {"bucket.endpoint", SETTING_STRING, FIELD(s3.endpoint),
     .help = "The URL of the S3 store. Without it: AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL, or AWS's "
             "own for the region."},
    {"bucket.region", SETTING_STRING, FIELD(s3.region),
     .help = "The bucket's region. Without it: AWS_REGION, AWS_DEFAULT_REGION, or us-east-1."},
    {"bucket.addressing", SETTING_CHOICE, FIELD(s3.addressing), "auto", .choices = addressings,
     .help = "Whether the bucket's name goes in the path or, with virtual, in the host's name. "
             "auto is virtual for AWS unless the name has a dot, and otherwise path."},
    {"bucket.ca.file", SETTING_STRING, FIELD(s3.ca_file),
     .help = "The PEM certificates to trust for the store. Without it: AWS_CA_BUNDLE, or the "
             "system's."},
    {"bucket.timeout.ms", SETTING_INT, FIELD(s3.timeout_ms), "10000", 1, 900000,
     .help = "How long a request to the store may move no byte before it is tried again."},
    {"bucket.part.bytes", SETTING_LONG, FIELD(s3.part_bytes), "16777216", 5 * MIB, GIB,
     .help = "An object above this size is uploaded in parts of this size."},
    {"bucket.encryption", SETTING_CHOICE, FIELD(s3.encryption), "default", .choices = encryptions,
     .help = "The server-side encryption to ask for. default leaves it to the bucket."},
    {"bucket.encryption.key.id", SETTING_STRING, FIELD(s3.encryption_key_id),
     .help = "The KMS key for sse-kms, if not the store's default."},
    {"bucket.access.key.id", SETTING_STRING, FIELD(s3.access_key_id), .is_secret = true,
     .help = "The access key for the store."},
    {"bucket.secret.access.key", SETTING_STRING, FIELD(s3.secret_access_key), .is_secret = true,
     .help = "Its secret. Give it in a file or a variable, since other users can see flags."},
    {"bucket.session.token", SETTING_STRING, FIELD(s3.session_token), .is_secret = true,
     .help = "Its session token, if it is temporary."},
    {"bucket.credentials", SETTING_CHOICE, FIELD(s3.credentials), "auto", .choices = key_sources,
     .help = "Where keys come from. auto takes the first of the settings, AWS_ACCESS_KEY_ID, a web "
             "identity token and the shared credentials file. container is for an ECS task or an "
             "EKS pod identity, and instance for an EC2 role."},
    {"bucket.credentials.endpoint", SETTING_STRING, FIELD(s3.credentials_endpoint),
     .help = "The URL of STS, or of the container's or instance's service, if not AWS's own."},

    {"log.retention.minutes", SETTING_INT, NO_FIELD, NULL, -1, INT32_MAX,
     .help = "Gives log.retention.ms, unless that is set."},
    {"log.retention.hours", SETTING_INT, NO_FIELD, "168", -1, INT32_MAX,
     .help = "Gives log.retention.ms, unless that or log.retention.minutes is set."},
    {"log.roll.hours", SETTING_INT, NO_FIELD, "168", 1, INT32_MAX,
     .help = "Gives log.roll.ms, unless that is set."},
    {"log.roll.jitter.hours", SETTING_INT, NO_FIELD, "0", 0, INT32_MAX, .help = NO_EFFECT},
};

size_t broker_setting_own_count(void) {
    return COUNT_OF(own_settings);
}

size_t broker_setting_count(void) {
    size_t count = COUNT_OF(own_settings);
    for (size_t i = 0; i < topic_key_count; i++) count += topic_keys[i].broker_name != NULL;
    return count;
}

static struct setting default_of_key(size_t index) {
    const struct topic_key *key = topic_keys;
    while (key->broker_name == NULL || index-- > 0) key++;
    struct setting setting = key->setting;
    setting.name = key->broker_name;
    if (setting.pos != NO_FIELD) setting.pos += FIELD(topic_defaults);
    return setting;
}

struct setting broker_setting_at(size_t index) {
    size_t own_count = COUNT_OF(own_settings);
    CHECK(index < own_count || index < broker_setting_count());
    struct setting setting =
        index < own_count ? own_settings[index] : default_of_key(index - own_count);
    setting.has_units |= strcmp(strrchr(setting.name, '.') ?: "", ".bytes") == 0;
    return setting;
}
