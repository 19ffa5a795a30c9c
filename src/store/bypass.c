#include "store/bypass.h"

#include "store/internal.h"

enum {
    BATCH_COUNT_MAX = 16, /* Smaller batches than reach the threshold in so many do not count. */
    /* These bound how long a commit's first entry waits. */
    BLOB_COUNT_MAX = 16,
    COMMIT_BYTES_SOFT_MAX = 16 * MIB,
};

struct target {
    struct blob *blob;
    size_t size_bytes;
    bool is_durable;
};

struct plan {
    struct target targets[BLOB_COUNT_MAX];
    size_t target_count;
    size_t entry_count; /* Of the bulky ones. */
};

bool bypass_is_candidate(const struct store *store, const struct change *change) {
    int64_t threshold = store->options.bypass_bytes;
    /* Without syncs, a reference could outlive its batch. */
    return threshold > 0 && store->options.durability == STORE_FSYNC &&
           change->kind == CHANGE_APPEND && !(change->header.attributes & BATCH_CONTROL) &&
           (int64_t)change->header.size >= threshold / BATCH_COUNT_MAX;
}

static struct log_entry *entry_of(struct link *link) {
    return CONTAINER_OF(link, struct log_entry, journal.link);
}

static bool is_bulky(struct link *link) {
    return CONTAINER_OF(link, struct journal_entry, link)->is_bulky;
}

static struct target *find_target(struct plan *plan, const struct log_entry *entry) {
    for (size_t i = 0; i < plan->target_count; i++) {
        if (plan->targets[i].blob == blob_of(entry->blob)) return &plan->targets[i];
    }
    return NULL;
}

/* If the blobs are too many, one that is below the threshold gives way. */
static struct target *add_target(struct plan *plan, const struct log_entry *entry,
                                 size_t threshold) {
    size_t index = plan->target_count;
    if (index == BLOB_COUNT_MAX) {
        index = 0;
        while (index < BLOB_COUNT_MAX && plan->targets[index].size_bytes >= threshold) index++;
        if (index == BLOB_COUNT_MAX) return NULL;
    } else {
        plan->target_count++;
    }
    plan->targets[index] = (struct target){blob_of(entry->blob)};
    return &plan->targets[index];
}

static void make_plan(struct list *entries, size_t threshold, struct plan *plan) {
    size_t size_bytes = 0;
    LIST_EACH(link, entries) {
        if (!is_bulky(link)) continue;
        struct log_entry *entry = entry_of(link);
        struct target *target = find_target(plan, entry) ?: add_target(plan, entry, threshold);
        if (target == NULL) return;
        /* An entry is submitted before its batch enters the tail, but under the same lock. */
        mutex_lock(&entry->log->mutex);
        mutex_unlock(&entry->log->mutex);
        target->size_bytes += entry->journal.body_bytes;
        plan->entry_count++;
        size_bytes += entry->journal.body_bytes;
        if (size_bytes >= COMMIT_BYTES_SOFT_MAX) return;
    }
}

/* All files are written before any is waited for, so that the disk works on them together. A
 * failure that lasts is reported by the flush job. */
static void store_targets(struct plan *plan, size_t threshold) {
    struct error err;
    for (size_t i = 0; i < plan->target_count; i++) {
        struct target *target = &plan->targets[i];
        target->is_durable = target->size_bytes >= threshold && blob_flush_data(target->blob, &err);
    }
    for (size_t i = 0; i < plan->target_count; i++) {
        struct target *target = &plan->targets[i];
        target->is_durable = target->is_durable && blob_try_sync_data(target->blob, &err);
    }
}

void bypass_entries(struct store *store, struct list *entries) {
    size_t threshold = (size_t)store->options.bypass_bytes;
    struct plan plan = {0};
    make_plan(entries, threshold, &plan);
    store_targets(&plan, threshold);

    bool is_flush_due = false;
    LIST_EACH(link, entries) {
        if (plan.entry_count == 0) break;
        if (!is_bulky(link)) continue;
        plan.entry_count--;
        struct journal_entry *entry = &entry_of(link)->journal;
        const struct target *target = find_target(&plan, entry_of(link));
        entry->is_bulky = false;
        if (target != NULL && target->is_durable) {
            store->bypassed_bytes += entry->body_bytes;
            entry->body_bytes = change_make_reference(entry->head);
        } else {
            is_flush_due |= entry_of(link)->is_flush_due;
        }
    }
    if (is_flush_due) job_request(&store->flush_job);
}
