#include "api/early_batches.h"

#include "base/crc32c.h"
#include "base/mutex.h"
#include "partition/partition.h"

#include <stdatomic.h>

enum { MEMORY_MS = 60000, EARLY_BATCH_COUNT_MAX = 1024 };

struct early_batch {
    int64_t producer_id;
    uint32_t topic_hash;
    int32_t index;
    int32_t base_sequence;
    int16_t producer_epoch;
};

struct early_batches {
    struct clock *clock;
    atomic_int_fast64_t end_ms; /* When all that it holds is too old to matter. 0 if it is empty. */
    struct mutex mutex;         /* RANK_LEAF. Guards `batches`. */
    ARRAY(struct early_batch) batches; /* Oldest first. */
};

/* False unless it is of an idempotent producer. */
static bool describe(const struct addressed_batch *given, struct early_batch *out) {
    struct batch_header header;
    struct error ignored;
    if (!batch_header_parse(given->batch, &header, &ignored) || header.producer_id < 0) {
        return false;
    }
    uint32_t hash = crc32c(bytes_at(&given->topic_id, sizeof given->topic_id));
    if (given->topic_name.size > 0) hash = crc32c_extend(hash, given->topic_name);
    *out = (struct early_batch){header.producer_id, hash, given->index, header.base_sequence,
                                header.producer_epoch};
    return true;
}

static struct early_batch *find_locked(struct early_batches *early,
                                       const struct early_batch *like) {
    ARRAY_EACH(each, &early->batches) {
        if (each->producer_id == like->producer_id &&
            each->producer_epoch == like->producer_epoch && each->topic_hash == like->topic_hash &&
            each->index == like->index) {
            return each;
        }
    }
    return NULL;
}

void early_batches_note(struct early_batches *early, const struct addressed_batch *refused) {
    struct early_batch batch;
    if (!describe(refused, &batch)) return;
    int64_t now_ms = clock_now_ms(early->clock);
    LOCK_SCOPE(&early->mutex);
    if (now_ms >= early->end_ms) early->batches.count = 0;
    early->end_ms = now_ms + MEMORY_MS;
    if (find_locked(early, &batch) != NULL) return;
    if (early->batches.count == EARLY_BATCH_COUNT_MAX) ARRAY_REMOVE(&early->batches, 0, 1);
    *ARRAY_PUSH(&early->batches) = batch;
}

/* Forgets the batch of the same producer and partition, and puts it in `like`. */
static bool take(struct early_batches *early, struct early_batch *like) {
    LOCK_SCOPE(&early->mutex);
    const struct early_batch *found = find_locked(early, like);
    if (found == NULL) return false;
    *like = *found;
    ARRAY_REMOVE(&early->batches, (size_t)(found - early->batches.items), 1);
    if (early->batches.count == 0) early->end_ms = 0;
    return true;
}

static void pass_on(struct early_batches *early, const struct addressed_batch *sent,
                    struct partition *partition) {
    struct early_batch batch;
    if (!describe(sent, &batch) || !take(early, &batch)) return;
    partition_note_refusal(partition, &(struct batch_header){.producer_id = batch.producer_id,
                                                             .producer_epoch = batch.producer_epoch,
                                                             .base_sequence = batch.base_sequence});
}

/* A client may go over from names to ids between two requests. */
void early_batches_pass_on(struct early_batches *early, const struct addressed_batch *sent,
                           const struct topic *topic) {
    if (early->end_ms == 0 || clock_now_ms(early->clock) >= early->end_ms) return;
    struct partition *partition = topic_partition(topic, sent->index);
    pass_on(early,
            &(struct addressed_batch){bytes_of(topic->name), {{0}}, sent->index, sent->batch},
            partition);
    pass_on(early, &(struct addressed_batch){{0}, topic->id, sent->index, sent->batch}, partition);
}

struct early_batches *early_batches_new(struct clock *clock) {
    struct early_batches *early = MEM_NEW(struct early_batches);
    early->clock = clock;
    mutex_init(&early->mutex, RANK_LEAF);
    return early;
}

void early_batches_free(struct early_batches *early) {
    if (early == NULL) return;
    ARRAY_DEINIT(&early->batches);
    mutex_deinit(&early->mutex);
    mem_free(early);
}
