/* Applies Kafka's rules to what a producer sent for one partition. */
#pragma once

#include "base/arena.h"
#include "wire/kafka_error.h"
#include "wire/record.h"

enum { BATCH_BAD_RECORDS_MAX = 1000 };

struct batch_rules {
    int produce_version;
    int64_t wall_ms;
    size_t batch_bytes_max;       /* max.message.bytes */
    size_t segment_bytes;         /* segment.bytes */
    struct inflate_limits limits; /* Its record_bytes_max is max.decompressed.message.bytes. */
    int64_t timestamp_before_ms_max;
    int64_t timestamp_after_ms_max;
    bool is_log_append_time;
    bool is_compacted;
    bool has_codec; /* compression.type is not `producer`, but `codec`. */
    enum codec codec;
};

struct bad_record {
    int32_t index;
    const char *message;
};

struct batch_verdict {
    /* Of an accepted batch: what to store, with base offset 0. It is the input itself unless
     * something had to change. */
    struct bytes batch;
    struct batch_header header;

    /* Of a refused one. Only the first BATCH_BAD_RECORDS_MAX bad records are listed. */
    const char *message;
    struct {
        struct bad_record *items;
        size_t count;
    } bad_records;
};

/* `records` is the field of the request, and may be null. All that `out` points to is in `records`
 * or `arena`, or is constant. A batch that inflates past its limit is MESSAGE_TOO_LARGE. */
enum kafka_error batch_validate(struct bytes records, const struct batch_rules *rules,
                                struct arena *arena, struct batch_verdict *out);

/* Whether batch_validate may run a codec, and so take far longer than a pass over `records`. */
bool batch_validate_is_slow(struct bytes records, const struct batch_rules *rules);
