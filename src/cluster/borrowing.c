/* The side of lending.h that asks. */
#include "cluster/image.h"
#include "cluster/lending_internal.h"
#include "store/stored_log.h"

enum {
    CALL_LOG_COUNT_MAX = 2000,
    LEADER_PATIENCE_MS = 8000,
    MOVE_PATIENCE_MS = 1000,
    LEADER_POLL_US = 20000
};

/* Numbers to ask other brokers about, in calls by session. */
struct round {
    ARRAY(struct question) questions;
    struct arena arena;
};

struct question {
    uint32_t session;
    ARRAY(int64_t) numbers;
    ARRAY(size_t) places; /* Of each in the caller's list. */
    struct peer_numbers request;
    union {
        struct peer_logs logs;
        struct peer_numbers sizes;
    } reply;
    bool is_answered;
};

static void round_cleanup(struct round *round) {
    ARRAY_EACH(question, &round->questions) {
        ARRAY_DEINIT(&question->numbers);
        ARRAY_DEINIT(&question->places);
    }
    ARRAY_DEINIT(&round->questions);
    arena_deinit(&round->arena);
}

static void round_add(struct round *round, uint32_t session, uint64_t number, size_t place) {
    struct question *question = NULL;
    ARRAY_EACH(each, &round->questions) {
        if (each->session == session && each->numbers.count < CALL_LOG_COUNT_MAX) question = each;
    }
    if (question == NULL) question = ARRAY_PUSH(&round->questions);
    question->session = session;
    *ARRAY_PUSH(&question->numbers) = (int64_t)number;
    *ARRAY_PUSH(&question->places) = place;
}

static bool round_ask(struct round *round, struct lending *lending, enum peer_kind kind,
                      enum showing showing, struct error *err) {
    size_t count = round->questions.count;
    struct peer_call *calls = ARENA_ARRAY(&round->arena, struct peer_call, count);
    for (size_t i = 0; i < count; i++) {
        struct question *each = &round->questions.items[i];
        each->request =
            (struct peer_numbers){(int32_t)showing, {each->numbers.items, each->numbers.count}};
        calls[i] = (struct peer_call){kind, each->session, &each->request, &each->reply};
    }
    bool are_answered = peers_call_all(lending->peers, calls, count, &round->arena, err);
    for (size_t i = 0; i < count; i++) {
        round->questions.items[i].is_answered = calls[i].error.code == ERR_NONE;
    }
    return are_answered;
}

/* NULL unless the broker that was asked leads it. */
static const struct peer_logs_log *shown_log(const struct question *question, size_t index) {
    const struct peer_logs *reply = &question->reply.logs;
    bool is_shown =
        question->is_answered && index < reply->logs.count && reply->logs.items[index].is_led;
    return is_shown ? &reply->logs.items[index] : NULL;
}

static void note_summary(struct partition *partition, const struct peer_logs_log *log) {
    partition_summarize(partition,
                        (struct log_bounds){log->start_offset, log->stable_offset, log->end_offset,
                                            log->leader_epoch},
                        (struct footprint){(uint64_t)log->offset_count, (uint64_t)log->extent_count,
                                           (uint64_t)log->size_bytes, (uint64_t)log->local_bytes,
                                           (uint64_t)log->bucket_bytes});
}

/* False if no other broker leads it. */
static bool ask_leader(struct round *round, struct lending *lending, struct partition *partition,
                       size_t place) {
    uint64_t id = partition_log_id(partition);
    struct leader leader = layout_leader(&lending->session->layout, id);
    if (leader.node_id < 0 || leader.owner.session == lending->session->number) return false;
    round_add(round, leader.owner.session, id, place);
    return true;
}

static uint32_t owner_of(struct lending *lending, struct partition *partition) {
    return layout_leader(&lending->session->layout, partition_log_id(partition)).owner.session;
}

static bool is_arriving(struct lending *lending, struct partition *partition) {
    return partition_bounds(partition).is_away && !partition_is_dropped(partition) &&
           owner_of(lending, partition) == lending->session->number;
}

/* Adds those that are on the move to `moving`. */
static void summarize_once(struct lending *lending, struct partition_list partitions,
                           struct partition_list *moving) {
    AUTO(round) round = {0};
    for (size_t i = 0; i < partitions.count; i++) {
        struct partition *partition = partitions.items[i];
        if (!ask_leader(&round, lending, partition, i) && is_arriving(lending, partition)) {
            *ARRAY_PUSH(moving) = partition;
        }
    }
    struct error err;
    (void)!round_ask(&round, lending, PEER_SHOW_LOGS, SHOW_SUMMARY, &err);
    ARRAY_EACH(question, &round.questions) {
        for (size_t i = 0; i < question->places.count; i++) {
            struct partition *partition = partitions.items[question->places.items[i]];
            const struct peer_logs_log *log = shown_log(question, i);
            if (log != NULL) {
                note_summary(partition, log);
            } else if (question->is_answered || owner_of(lending, partition) != question->session) {
                *ARRAY_PUSH(moving) = partition;
            }
        }
    }
}

void lending_summarize(struct lending *lending, struct partition_list partitions) {
    struct clock *clock = lending->session->host.clock;
    int64_t end_ms = clock_now_ms(clock) + MOVE_PATIENCE_MS;
    struct partition_list moving = {0};
    summarize_once(lending, partitions, &moving);
    while (moving.count > 0 && clock_now_ms(clock) < end_ms &&
           !peers_are_interrupted(lending->peers)) {
        clock_sleep_us(clock, LEADER_POLL_US);
        struct partition_list asked = TAKE(moving);
        summarize_once(lending, asked, &moving);
        ARRAY_DEINIT(&asked);
    }
    ARRAY_DEINIT(&moving);
}

static bool take_copies(struct lending *lending, const struct question *question,
                        struct partition_list partitions, struct log_state *out,
                        struct error *err) {
    for (size_t i = 0; i < question->places.count; i++) {
        const struct peer_logs_log *log = shown_log(question, i);
        size_t place = question->places.items[i];
        if (log == NULL) continue;
        note_summary(partitions.items[place], log);
        if (!image_decode(log->image, store_blobs(lending->store), &out[place], err)) return false;
    }
    return true;
}

/* Fills the drafts that are still zeroed. ERR_UNAVAILABLE if any is left. */
static bool try_copy(struct lending *lending, struct partition_list partitions, enum copy_mode mode,
                     struct log_state *out, struct error *err) {
    AUTO(round) round = {0};
    for (size_t i = 0; i < partitions.count; i++) {
        struct partition *partition = partitions.items[i];
        if (out[i].version != NULL || lending_copy_own(partition, mode, &out[i], err)) continue;
        if (err->code == ERR_NOT_FOUND) return false;
        ask_leader(&round, lending, partition, i);
    }
    bool are_answered = round_ask(&round, lending, PEER_SHOW_LOGS,
                                  mode == COPY_ONLY ? SHOW_COPY : SHOW_FROZEN, err);
    ARRAY_EACH(question, &round.questions) {
        if (!take_copies(lending, question, partitions, out, err)) return false;
    }
    for (size_t i = 0; are_answered && i < partitions.count; i++) {
        if (out[i].version == NULL) {
            return error_set(err, ERR_UNAVAILABLE,
                             "a partition has no leader just now, or waits for a checkpoint");
        }
    }
    return are_answered;
}

bool lending_copy(struct lending *lending, struct partition_list partitions, enum copy_mode mode,
                  struct drafts *out, struct error *err) {
    struct session *session = lending->session;
    int64_t end_ms = clock_now_ms(session->host.clock) + LEADER_PATIENCE_MS;
    size_t first = out->count;
    for (size_t i = 0; i < partitions.count; i++) ARRAY_PUSH(out);
    while (partitions.count > 0) {
        lending->copying_count += mode == COPY_AND_FREEZE;
        bool is_copied = try_copy(lending, partitions, mode, out->items + first, err);
        lending->copying_count -= mode == COPY_AND_FREEZE;
        if (is_copied) break;
        if (err->code != ERR_UNAVAILABLE || peers_are_interrupted(lending->peers) ||
            clock_now_ms(session->host.clock) >= end_ms) {
            return false;
        }
        clock_sleep_us(session->host.clock, LEADER_POLL_US);
    }
    return true;
}

static void note_mirror(struct lending *lending, uint64_t log_id) {
    LOCK_SCOPE(&lending->mutex);
    lending->mirrored_ms = clock_now_ms(lending->session->host.clock);
    job_request_at(&lending->job, (lending->mirrored_ms + MIRROR_MS) * 1000);
    size_t index = 0;
    for (size_t high = lending->mirrored_ids.count; index < high;) {
        size_t middle = index + (high - index) / 2;
        if (lending->mirrored_ids.items[middle] == log_id) return;
        if (lending->mirrored_ids.items[middle] < log_id) {
            index = middle + 1;
        } else {
            high = middle;
        }
    }
    *ARRAY_INSERT(&lending->mirrored_ids, index) = log_id;
}

bool lending_mirror(struct lending *lending, struct partition_list partitions, struct error *err) {
    struct partition_list away = {0};
    ARRAY_EACH(each, &partitions) {
        if (partition_bounds(*each).is_away) *ARRAY_PUSH(&away) = *each;
    }
    AUTO(drafts) drafts = {0};
    bool are_copied = lending_copy(lending, away, COPY_ONLY, &drafts, err);
    for (size_t i = 0; are_copied && i < away.count; i++) {
        struct view view = log_state_view(&drafts.items[i]);
        partition_mirror(away.items[i], &view);
        note_mirror(lending, partition_log_id(away.items[i]));
    }
    ARRAY_DEINIT(&away);
    return are_copied;
}

static uint32_t maker_of(uint64_t blob_id) {
    return (uint32_t)(blob_id >> STORE_ID_COUNTER_BITS);
}

bool lending_read(struct blob_lender *lender, uint64_t id, enum spool_kind kind, uint64_t pos,
                  uint8_t *out, size_t size, struct error *err) {
    struct lending *lending = CONTAINER_OF(lender, struct lending, lender);
    for (size_t done = 0; done < size;) {
        size_t count = MIN(size - done, READ_BYTES_MAX);
        struct peer_read request = {(int64_t)id, kind == SPOOL_INDEX, (int64_t)(pos + done),
                                    (int32_t)count};
        struct peer_bytes reply;
        AUTO(arena) arena = {0};
        struct peer_call call = {PEER_READ, maker_of(id), &request, &reply};
        if (!peers_call_all(lending->peers, &call, 1, &arena, err)) return false;
        if (reply.content.size != count) {
            return error_set(err, ERR_UNAVAILABLE, "a broker gave a short read");
        }
        memcpy(out + done, reply.content.data, count);
        done += count;
    }
    return true;
}

static bool take_objects(struct lending *lending, const struct question *question,
                         struct error *err) {
    const int64_t *sizes = question->reply.sizes.values.items;
    if (question->reply.sizes.values.count != 2 * question->numbers.count) {
        return error_set(err, ERR_UNAVAILABLE,
                         "a broker has not uploaded all that it was asked to");
    }
    ARRAY_EACH(id, &question->numbers) {
        struct blob_object object = {(uint64_t)*id,
                                     (uint64_t)lending->session->facts.claim_generation,
                                     (uint64_t)sizes[0], (uint64_t)sizes[1]};
        blob_handle_unref(
            blob_table_get_foreign(store_blobs(lending->store), object.blob_id, &object));
        sizes += 2;
    }
    return true;
}

bool lending_secure(struct lending *lending, struct blob_list *blobs, struct bucket *bucket,
                    struct error *err) {
    blob_list_sort(blobs);
    AUTO(blob_list) own = {0};
    AUTO(round) round = {0};
    ARRAY_EACH(blob, blobs) {
        uint64_t id = (*blob)->handle.id;
        if (maker_of(id) == lending->session->number && !blob_is_evicted(*blob)) {
            *ARRAY_PUSH(&own) = *blob;
        } else if (!blob_is_uploaded(*blob)) {
            round_add(&round, maker_of(id), id, 0);
        }
    }
    if (!round_ask(&round, lending, PEER_UPLOAD, SHOW_FROZEN, err)) return false;
    ARRAY_EACH(question, &round.questions) {
        if (!take_objects(lending, question, err)) return false;
    }
    return lending_upload(lending, own, bucket, err);
}
