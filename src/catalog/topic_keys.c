/* The keys of a topic's configuration. */
#include "catalog/topic_config.h"

#include <ctype.h>

#define FIELD(name) offsetof(struct topic_config, name)
#define NO_FIELD SETTING_NO_FIELD
#define NO_LIMIT "9223372036854775807"
#define NO_EFFECT "Accepted for Kafka's tools. It has no effect."

static const char *const policies[] = {"compact", "delete", NULL};
static const char *const timestamp_types[] = {"CreateTime", "LogAppendTime", NULL};
static const char *const codecs[] = {"uncompressed", "gzip",     "snappy", "lz4",
                                     "zstd",         "producer", NULL};

static bool check_gzip_level(struct bytes text, struct error *err) {
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] >= '1' && text.data[i] <= '9') return true;
    }
    return error_set(err, ERR_INVALID, "it must be -1, or from 1 up to 9");
}

static bool check_replicas(struct bytes text, struct error *err) {
    if (bytes_equal(text, BYTES_LITERAL("*"))) return true;
    struct setting_items items = setting_items_of(text);
    for (struct bytes item; setting_items_next(&items, &item);) {
        size_t digit_count = 0;
        for (size_t i = 0; i < item.size; i++) digit_count += isdigit(item.data[i]) != 0;
        if (item.size > 0 && (digit_count + 1 != item.size || !memchr(item.data, ':', item.size))) {
            return error_set(err, ERR_INVALID, "it must be * or a list of PARTITION:BROKER");
        }
    }
    return true;
}

const struct topic_key topic_keys[] = {
    {{"cleanup.policy", SETTING_CHOICES, FIELD(cleanup_policy), "delete", .choices = policies,
      .help = "With delete, old records expire. With compact, the latest record of each "
              "key stays. An empty list keeps everything."},
     "log.cleanup.policy"},
    {{"retention.ms", SETTING_LONG, FIELD(retention_ms), "604800000", -1, INT64_MAX,
      .help = "How long records are kept. -1 is for ever."},
     "log.retention.ms"},
    {{"retention.bytes", SETTING_LONG, FIELD(retention_bytes), "-1", INT64_MIN, INT64_MAX,
      .help = "How much of each partition is kept. -1 is all of it."},
     "log.retention.bytes"},
    {{"segment.bytes", SETTING_INT, FIELD(segment_bytes), "1073741824", MIB, INT32_MAX,
      .help = "The size at which a partition starts a new file. Records expire a file at a time."},
     "log.segment.bytes"},
    {{"segment.ms", SETTING_LONG, FIELD(segment_ms), "604800000", 1, INT64_MAX,
      .help = "The age at which a partition starts a new file."},
     "log.roll.ms"},

    {{"max.message.bytes", SETTING_INT, FIELD(max_message_bytes), "1048588", 0, INT32_MAX,
      .help = "The largest record batch, after compression."},
     "message.max.bytes"},
    {{"max.decompressed.message.bytes", SETTING_INT, FIELD(max_decompressed_message_bytes),
      "2147483639", 1, 2147483639, .help = "The largest record in a compressed batch."},
     "max.decompressed.message.bytes"},
    {{"message.timestamp.type", SETTING_CHOICE, FIELD(timestamp_type), "CreateTime",
      .choices = timestamp_types,
      .help = "Whether records carry the producer's time or the broker's."},
     "log.message.timestamp.type"},
    {{"message.timestamp.before.max.ms", SETTING_LONG, FIELD(timestamp_before_max_ms), NO_LIMIT, 0,
      INT64_MAX, .help = "How far a producer's timestamp may lie before the broker's time."},
     "log.message.timestamp.before.max.ms"},
    {{"message.timestamp.after.max.ms", SETTING_LONG, FIELD(timestamp_after_max_ms), "3600000", 0,
      INT64_MAX, .help = "How far a producer's timestamp may lie after the broker's time."},
     "log.message.timestamp.after.max.ms"},
    {{"compression.type", SETTING_CHOICE, FIELD(compression_type), "producer", .choices = codecs,
      .help = "The codec of stored batches. With producer, they stay as they were sent."},
     "compression.type"},
    {{"compression.gzip.level", SETTING_INT, NO_FIELD, "-1", -1, 9, .check = check_gzip_level,
      .help = NO_EFFECT},
     "compression.gzip.level"},
    {{"compression.lz4.level", SETTING_INT, NO_FIELD, "9", 1, 17, .help = NO_EFFECT},
     "compression.lz4.level"},
    {{"compression.zstd.level", SETTING_INT, NO_FIELD, "3", -131072, 22, .help = NO_EFFECT},
     "compression.zstd.level"},

    {{"min.insync.replicas", SETTING_INT, NO_FIELD, "1", 1, INT32_MAX, .help = NO_EFFECT},
     "min.insync.replicas"},
    {{"delete.retention.ms", SETTING_LONG, FIELD(delete_retention_ms), "86400000", 0, INT64_MAX,
      .help = "How long a tombstone or spent marker stays after it is first compacted."},
     "log.cleaner.delete.retention.ms"},
    {{"min.cleanable.dirty.ratio", SETTING_DOUBLE, FIELD(min_cleanable_dirty_ratio), "0.5", 0, 1,
      .help = "A log is compacted once more than this share of it is new since the last time."},
     "log.cleaner.min.cleanable.ratio"},
    {{"min.compaction.lag.ms", SETTING_LONG, FIELD(min_compaction_lag_ms), "0", 0, INT64_MAX,
      .help = "How old a record must be before compaction touches it."},
     "log.cleaner.min.compaction.lag.ms"},
    {{"max.compaction.lag.ms", SETTING_LONG, FIELD(max_compaction_lag_ms), NO_LIMIT, 1, INT64_MAX,
      .help = "The age at which a record makes its log due, whatever the ratio."},
     "log.cleaner.max.compaction.lag.ms"},

    {{"remote.storage.enable", SETTING_BOOLEAN, FIELD(is_remote_storage_enabled), "false",
      .help = "Whether records are uploaded to the bucket and evicted from the disk. With a "
              "bucket.url, the default is true."}},
    {{"remote.log.copy.disable", SETTING_BOOLEAN, FIELD(is_remote_copy_disabled), "false",
      .help = "Uploads nothing more. What has been uploaded is still evicted."}},
    {{"remote.log.delete.on.disable", SETTING_BOOLEAN, NO_FIELD, "false", .help = NO_EFFECT}},
    {{"local.retention.ms", SETTING_LONG, FIELD(local_retention_ms), "-2", -2, INT64_MAX,
      .help = "Uploaded records older than this leave the disk. -2 for the same as retention.ms, "
              "-1 for no limit."},
     "log.local.retention.ms"},
    {{"local.retention.bytes", SETTING_LONG, FIELD(local_retention_bytes), "-2", -2, INT64_MAX,
      .help = "Uploaded records leave the disk while a partition has this much after them. -2 for "
              "the same as retention.bytes, -1 for no limit."},
     "log.local.retention.bytes"},
    {{"remote.copy.lag.ms", SETTING_LONG, NO_FIELD, "0", -1, INT64_MAX, .help = NO_EFFECT},
     "log.remote.copy.lag.ms"},
    {{"remote.copy.lag.bytes", SETTING_LONG, NO_FIELD, "-1", -1, INT64_MAX, .help = NO_EFFECT},
     "log.remote.copy.lag.bytes"},

    {{"file.delete.delay.ms", SETTING_LONG, NO_FIELD, "60000", 0, INT64_MAX, .help = NO_EFFECT},
     "log.segment.delete.delay.ms"},
    {{"flush.messages", SETTING_LONG, NO_FIELD, NO_LIMIT, 1, INT64_MAX, .help = NO_EFFECT},
     "log.flush.interval.messages"},
    {{"flush.ms", SETTING_LONG, NO_FIELD, NO_LIMIT, 0, INT64_MAX, .help = NO_EFFECT},
     "log.flush.interval.ms"},
    {{"index.interval.bytes", SETTING_INT, NO_FIELD, "4096", 0, INT32_MAX, .help = NO_EFFECT},
     "log.index.interval.bytes"},
    {{"segment.index.bytes", SETTING_INT, NO_FIELD, "10485760", 4, INT32_MAX, .help = NO_EFFECT},
     "log.index.size.max.bytes"},
    {{"segment.jitter.ms", SETTING_LONG, NO_FIELD, "0", 0, INT64_MAX, .help = NO_EFFECT},
     "log.roll.jitter.ms"},
    {{"preallocate", SETTING_BOOLEAN, NO_FIELD, "false", .help = NO_EFFECT}, "log.preallocate"},
    {{"unclean.leader.election.enable", SETTING_BOOLEAN, NO_FIELD, "false", .help = NO_EFFECT},
     "unclean.leader.election.enable"},
    {{"leader.replication.throttled.replicas", SETTING_LIST, NO_FIELD, "", .check = check_replicas,
      .help = NO_EFFECT}},
    {{"follower.replication.throttled.replicas", SETTING_LIST, NO_FIELD, "",
      .check = check_replicas, .help = NO_EFFECT}},
    {{"errors.deadletterqueue.group.enable", SETTING_BOOLEAN, NO_FIELD, "false",
      .help = NO_EFFECT}},
};

const size_t topic_key_count = COUNT_OF(topic_keys);
