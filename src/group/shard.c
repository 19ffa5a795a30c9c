#include "group/shard.h"

#include "group/classic.h"
#include "group/consumer.h"
#include "group/describe.h"
#include "group/memory.h"
#include "group/offsets.h"
#include "group/records.h"
#include "group/saved.h"

struct shard *shard_new(const struct group_config *config, struct topic_directory *directory) {
    struct shard *shard = MEM_NEW(struct shard);
    *shard = (struct shard){.config = config, .directory = directory, .sweep_ms = GROUP_NEVER};
    return shard;
}

void shard_free(struct shard *shard) {
    if (shard == NULL) return;
    while (shard->txns != NULL) {
        struct marker abort = {.kind = MARKER_ABORT, .producer_id = shard->txns->producer_id};
        offsets_end_txn(shard, &abort);
    }
    while (shard->groups != NULL) group_remove(shard, shard->groups);
    mem_free(shard);
}

static void delete_group(struct step *step, struct group *group) {
    offsets_delete_all(step, group);
    records_drop_group(step, group);
    records_allow_cut(step);
    group_remove(step->shard, group);
}

static enum kafka_error delete_on_request(struct step *step, struct group *group) {
    if (group == NULL) return KAFKA_GROUP_ID_NOT_FOUND;
    if (!group_is_empty(group)) return KAFKA_NON_EMPTY_GROUP;
    delete_group(step, group);
    return KAFKA_NONE;
}

static enum kafka_error run_call(struct step *step, struct group_call *call) {
    if (call->arena->held_bytes > GROUP_REPLY_BYTES_MAX) {
        return call_refuse(call, KAFKA_INVALID_REQUEST, "The reply would be too large.");
    }
    struct group *group = group_find(step->shard, call->group_id);
    switch (call->kind) {
    case GROUP_CALL_JOIN: return classic_join(step, group, call);
    case GROUP_CALL_SYNC: return classic_sync(step, group, call);
    case GROUP_CALL_HEARTBEAT: return classic_heartbeat(step, group, call);
    case GROUP_CALL_LEAVE: return classic_leave(step, group, call);
    case GROUP_CALL_CONSUMER_HEARTBEAT: return consumer_heartbeat(step, group, call);
    case GROUP_CALL_OFFSET_COMMIT:
    case GROUP_CALL_TXN_OFFSET_COMMIT: return offsets_commit(step, group, call);
    case GROUP_CALL_OFFSET_DELETE: return offsets_delete_listed(step, group, call);
    case GROUP_CALL_OFFSET_FETCH: return offsets_fetch(step, group, call);
    case GROUP_CALL_DESCRIBE: return describe_classic(group, call);
    case GROUP_CALL_CONSUMER_DESCRIBE: return describe_consumer(step, group, call);
    case GROUP_CALL_DELETE: return delete_on_request(step, group);
    case GROUP_CALL_LIST: return describe_all(step->shard, call);
    }
    return KAFKA_UNKNOWN_SERVER_ERROR;
}

static void count_memory(struct step *step, const struct group_call *call) {
    bool has_changed_members = step->out->has_member_records || call->kind == GROUP_CALL_JOIN ||
                               call->kind == GROUP_CALL_LEAVE;
    bool has_changed_offsets = call->kind == GROUP_CALL_OFFSET_COMMIT ||
                               call->kind == GROUP_CALL_TXN_OFFSET_COMMIT ||
                               call->kind == GROUP_CALL_OFFSET_DELETE;
    if (!has_changed_members && !has_changed_offsets) return;
    struct group *group = group_find(step->shard, call->group_id);
    if (group == NULL) return;
    if (has_changed_members) group_count_members(step->shard, group);
    group_count_offsets(step->shard, group);
}

static void handle_call(struct step *step, struct group_call *call) {
    call->wait = call->kind <= GROUP_CALL_CONSUMER_HEARTBEAT ? GROUP_WAIT_MEMBERS : GROUP_WAIT_ALL;
    enum kafka_error error = run_call(step, call);
    count_memory(step, call);
    bool was_held = call->held_at != NULL || call->link.is_listed;
    if (!was_held) step_answer(step, call, error);
}

/* The member stays in the rebalance, as it may come back, but its session runs again. */
static void abandon(struct step *step, struct group_call *call) {
    if (call->held_at == NULL) return;
    struct member *member = CONTAINER_OF(call->held_at, struct member, held);
    classic_release(step, group_find(step->shard, call->group_id), member,
                    KAFKA_COORDINATOR_NOT_AVAILABLE);
}

static void resign(struct step *step) {
    MAP_EACH(group, step->shard->groups) {
        MAP_EACH(member, group->members) {
            classic_release(step, group, member, KAFKA_NOT_COORDINATOR);
        }
    }
}

static void sweep(struct step *step) {
    struct shard *shard = step->shard;
    shard->sweep_ms = step->now_ms + shard->config->sweep_interval_ms;
    MAP_EACH(group, shard->groups) {
        offsets_expire(step, group);
        group_count_offsets(shard, group);
        bool is_unused = group->members == NULL && group->classic.invitations == NULL;
        if (is_unused && !offsets_exist(group)) delete_group(step, group);
    }
    if (shard->groups == NULL) shard->sweep_ms = GROUP_NEVER;
}

static void run_timers(struct step *step) {
    struct shard *shard = step->shard;
    while (shard->timers.first != NULL) {
        struct group *group = CONTAINER_OF(shard->timers.first, struct group, timer_link);
        if (group->due_ms > step->now_ms) break;
        list_remove(&shard->timers, &group->timer_link);
        if (group->type == GROUP_CLASSIC) {
            classic_expire(step, group);
        } else {
            consumer_expire(step, group);
        }
        group_count_members(shard, group);
        records_allow_cut(step);
    }
    if (shard->sweep_ms <= step->now_ms) sweep(step);
}

static void resume(struct step *step) {
    struct shard *shard = step->shard;
    MAP_EACH(group, shard->groups) {
        shard->sweep_ms = step->now_ms + shard->config->sweep_interval_ms;
        MAP_EACH(member, group->members) member_touch(step, group, member);
        if (group->type == GROUP_CONSUMER) consumer_resume(step, group);
        if (group->classic.state == CLASSIC_STABLE && group->classic.leader == NULL) {
            classic_prepare(step, group, "it was stored without a leader");
        }
        offsets_delete_orphans(step, group);
        group_count_members(shard, group);
        group_count_offsets(shard, group);
    }
}

void shard_step(struct shard *shard, const struct group_event *event, struct group_actions *out) {
    struct step step = {.shard = shard,
                        .event = event,
                        .now_ms = event->now_ms,
                        .wall_ms = event->wall_ms,
                        .out = out};
    switch (event->kind) {
    case GROUP_EVENT_CALL: handle_call(&step, event->call); break;
    case GROUP_EVENT_ABANDON: abandon(&step, event->call); break;
    case GROUP_EVENT_TIMER: run_timers(&step); break;
    case GROUP_EVENT_LOADED: resume(&step); break;
    case GROUP_EVENT_TOPIC_DELETED:
        MAP_EACH(group, shard->groups) {
            offsets_delete_orphans(&step, group);
            group_count_offsets(shard, group);
        }
        break;
    case GROUP_EVENT_RESTORE: saved_offsets_restore(&step, event->restore); break;
    case GROUP_EVENT_RESIGN: resign(&step); break;
    case GROUP_EVENT_MARKER: offsets_end_txn(shard, event->marker); break;
    }
    records_finish(&step);
    writer_deinit(&step.key);
    writer_deinit(&step.value);
    arena_deinit(&step.scratch);
}

int64_t shard_due_ms(const struct shard *shard) {
    if (shard->timers.first == NULL) return shard->sweep_ms;
    int64_t due_ms = CONTAINER_OF(shard->timers.first, struct group, timer_link)->due_ms;
    return MIN(due_ms, shard->sweep_ms);
}

struct shard_stats shard_stats(const struct shard *shard) {
    return shard->stats;
}

/* Takes one character of UTF-8. A byte that starts none stands for U+FFFD. */
static uint32_t read_character(struct bytes text, size_t *pos) {
    uint8_t first = text.data[(*pos)++];
    if (first < 0x80) return first;
    size_t more = first >= 0xf0 ? 3 : first >= 0xe0 ? 2 : 1;
    if (first < 0xc2 || first > 0xf4 || more > text.size - *pos) return 0xfffd;
    uint32_t character = first & (0x3fU >> more);
    for (size_t i = 0; i < more; i++) {
        if ((text.data[*pos + i] & 0xc0) != 0x80) return 0xfffd;
        character = character << 6 | (text.data[*pos + i] & 0x3f);
    }
    *pos += more;
    return character;
}

int32_t shard_index_of(struct bytes group_id, int32_t shard_count) {
    uint32_t hash = 0;
    for (size_t pos = 0; pos < group_id.size;) {
        uint32_t character = read_character(group_id, &pos);
        if (character > 0xffff) { /* Java's strings are UTF-16. */
            hash = 31 * hash + 0xd800 + ((character - 0x10000) >> 10);
            character = 0xdc00 + (character & 0x3ff);
        }
        hash = 31 * hash + character;
    }
    /* The absolute value, with 0 for the one number that has none. */
    uint32_t magnitude = (hash > INT32_MAX ? -hash : hash) & INT32_MAX;
    return (int32_t)(magnitude % (uint32_t)shard_count);
}
