/* Fetch. Each round looks at the slots that are due, plans the reads, and then either parks or
 * reads and replies. A parked fetch holds no view and no memory for records: when a watch wakes it,
 * it runs another round. The end of a download wakes it too. Its session advances only once,
 * before the first round. */
#include "api/records.h"

#include "api/access.h"
#include "api/fetch_reply.h"
#include "auth/quotas.h"
#include "partition/partition.h"

#include <xxhash.h>

enum {
    VERSION_TOPIC_IDS = 13,
    EPOCH_NO_SESSION = -1,
    EPOCH_NEW_SESSION = 0,
    /* A reply takes only a part of the free memory, so that consumers who stall cannot hold all. */
    SHARE_DIVISOR = 8,
    SHARE_BYTES_MAX = 8 * 1024 * 1024,
};

enum wait { WAIT_NONE, WAIT_FOR_DATA, WAIT_FOR_MEMORY };

struct fetch {
    const struct services *services;
    struct request *request;
    const struct fetch_request *body;
    struct fetch_session *session; /* Or NULL. */
    struct fetch_slots *slots;     /* The session's, or `own_slots`. */
    struct fetch_slots own_slots;
    bool is_incremental;
    struct {
        struct fetch_slot **items;
        size_t count;
    } named;                /* For a full fetch: every slot, in the order of the request. */
    struct bytes found_key; /* Of the round's latest look-up, or null. */
    struct found_topic found;
    int32_t throttle_ms;
    bool is_watching;
    bool is_urgent; /* A slot has an error or a divergence to report. */
    bool is_expired;
    enum wait wait;
    struct fetch_reads reads;
    size_t held_bytes; /* Of the reply budget. */
    uint8_t *buffer;
    struct task task;
    struct timer timer;
    struct budget_claim claim;
};

static void run_round(struct task *task);

static struct fetch *fetch_of(struct task *task) {
    return CONTAINER_OF(task, struct fetch, task);
}

static void continue_on(struct fetch *fetch, int place, void (*run)(struct task *task)) {
    fetch->task = task_on(place, run);
    executor_post(fetch->services->host.executor, &fetch->task);
}

static void keep_bytes(struct fetch *fetch, size_t bytes) {
    budget_release(fetch->services->reply_budget, fetch->held_bytes - bytes);
    fetch->held_bytes = bytes;
}

static struct found_topic find_topic(struct fetch *fetch, struct bytes key) {
    if (fetch->reads.naming == TOPICS_BY_NAME) {
        return access_topic(fetch->services, fetch->request, key);
    }
    struct uuid id;
    memcpy(id.bytes, key.data, sizeof id.bytes);
    return access_topic_id(fetch->services, fetch->request, id);
}

/* Neighbours share a look-up, and so the audit of a denial. */
static struct found_topic find_again(struct fetch *fetch, struct bytes key) {
    if (bytes_is_null(fetch->found_key) || !bytes_equal(key, fetch->found_key)) {
        fetch->found = find_topic(fetch, key);
        fetch->found_key = key;
    }
    return fetch->found;
}

/* Finds the slot's partition. A name may by now belong to another topic than it did. */
static enum kafka_error bind_slot(struct fetch *fetch, struct fetch_slot *slot) {
    struct found_topic found = find_again(fetch, slot->topic);
    enum kafka_error error = found_partition_error(found, slot->asked.partition);
    if (error != KAFKA_NONE) return error;
    struct partition *partition = topic_partition(found.topic, slot->asked.partition);
    watch_start(&slot->watch, &fetch->slots->watches, partition);
    if (partition_is_dropped(partition)) {
        watch_stop(&slot->watch);
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    }
    slot->partition = partition;
    return KAFKA_NONE;
}

/* Whether the bounds alone show that the slot is in order and has nothing to read. */
static bool is_caught_up(const struct fetch_slot *slot, enum isolation isolation) {
    const struct fetch_request_partition *asked = &slot->asked;
    int32_t epoch = slot->bounds.leader_epoch;
    return !slot->bounds.is_away &&
           asked->fetch_offset >= log_visible_end(slot->bounds, isolation) &&
           asked->fetch_offset <= slot->bounds.end &&
           (asked->current_leader_epoch < 0 || asked->current_leader_epoch == epoch) &&
           (asked->last_fetched_epoch < 0 || asked->last_fetched_epoch == epoch);
}

static enum kafka_error validate(struct fetch_slot *slot, const struct view *view) {
    const struct fetch_request_partition *asked = &slot->asked;
    enum kafka_error error =
        records_check_leader(MAX(asked->current_leader_epoch, -1), view->bounds);
    if (error != KAFKA_NONE) return error;
    if (asked->fetch_offset < view->bounds.start) return KAFKA_OFFSET_OUT_OF_RANGE;
    if (asked->last_fetched_epoch >= 0) {
        struct epoch_end end = view_epoch_end(view, asked->last_fetched_epoch);
        if (end.offset < 0) return KAFKA_OFFSET_OUT_OF_RANGE;
        if (end.epoch < asked->last_fetched_epoch || end.offset < asked->fetch_offset) {
            slot->divergence = end;
            return KAFKA_NONE;
        }
    }
    return asked->fetch_offset > view->bounds.end ? KAFKA_OFFSET_OUT_OF_RANGE : KAFKA_NONE;
}

/* True if the slot has something to read, which is then among the reads. */
static bool look(struct fetch *fetch, struct fetch_slot *slot) {
    enum isolation isolation = fetch->reads.isolation;
    slot->divergence = (struct epoch_end){-1, -1};
    slot->error = slot->partition == NULL ? bind_slot(fetch, slot) : KAFKA_NONE;
    if (slot->error != KAFKA_NONE) return false;
    slot->bounds = partition_bounds(slot->partition);
    if (is_caught_up(slot, isolation)) return false;

    AUTO(view) view = partition_view(slot->partition);
    slot->bounds = view.bounds;
    slot->error = validate(slot, &view);
    if (slot->error != KAFKA_NONE && partition_is_dropped(slot->partition)) {
        slot->error = KAFKA_NOT_LEADER_OR_FOLLOWER; /* Its emptied log is no reason to reset. */
    }
    if (slot->error != KAFKA_NONE || slot->divergence.offset >= 0) return false;
    if (slot->asked.fetch_offset >= log_visible_end(view.bounds, isolation)) return false;
    struct fetch_read *read = ARRAY_PUSH(&fetch->reads);
    read->slot = slot;
    read->view = TAKE(view);
    return true;
}

static void look_at_due_slots(struct fetch *fetch) {
    struct fetch_slots *slots = fetch->slots;
    for (struct watch *watch; fetch->is_watching && (watch = watch_set_pop(&slots->watches));) {
        struct fetch_slot *slot = CONTAINER_OF(watch, struct fetch_slot, watch);
        if (partition_is_dropped(slot->partition)) {
            watch_stop(watch);
            slot->partition = NULL;
        }
        fetch_slots_mark_due(slots, slot);
    }
    LIST_EACH(link, &slots->due) {
        struct fetch_slot *slot = CONTAINER_OF(link, struct fetch_slot, due_link);
        bool has_data = look(fetch, slot);
        bool is_urgent = slot->error != KAFKA_NONE || slot->divergence.offset >= 0;
        fetch->is_urgent |= is_urgent;
        if (!has_data && !is_urgent) list_remove(&slots->due, link);
        if (fetch->is_incremental && !slot->news_link.is_listed &&
            (has_data || fetch_slot_has_news(slot))) {
            list_append(&slots->news, &slot->news_link);
        }
    }
    fetch->found_key = (struct bytes){0};
}

static void list_slots(struct fetch *fetch, struct fetch_reply *reply) {
    struct list *news = &fetch->slots->news;
    ARRAY_EACH(read, &fetch->reads) read->slot->read = read;
    fetch_reply_init(reply, fetch->request, &fetch->reads, fetch->named.count + news->count);
    ARRAY_EACH(slot, &fetch->named) fetch_reply_add(reply, *slot);
    for (struct link *link; (link = list_pop(news)) != NULL;) {
        struct fetch_slot *slot = CONTAINER_OF(link, struct fetch_slot, news_link);
        if (fetch_slot_has_news(slot)) fetch_reply_add(reply, slot);
    }
}

static void release_session(struct fetch *fetch) {
    const struct services *services = fetch->services;
    fetch_sessions_release(services->fetch_sessions, fetch->session,
                           clock_now_ms(services->host.clock));
}

static struct quota_verdict charge(const struct fetch *fetch, size_t bytes) {
    const struct request *request = fetch->request;
    return quotas_charge(fetch->services->quotas, QUOTA_FETCH, request->peer->principal,
                         request->client_id, bytes);
}

static void reply(struct task *task) {
    struct fetch *fetch = fetch_of(task);
    const struct services *services = fetch->services;
    executor_cancel_timer(services->host.executor, &fetch->timer);
    remote_client_leave(&fetch->reads.client);
    struct fetch_reply out;
    list_slots(fetch, &out);
    ARRAY_EACH(read, &fetch->reads) { /* Those that got nothing go first next time. */
        if (read->records.size == 0) continue;
        list_remove(&fetch->slots->due, &read->slot->due_link);
        list_append(&fetch->slots->due, &read->slot->due_link);
    }
    if (fetch->held_bytes > 0) {
        services->traffic->fetched_bytes += fetch->reads.filled_bytes;
        fetch->throttle_ms = charge(fetch, fetch->reads.filled_bytes).throttle_ms;
        request_hold_bytes(fetch->request, services->reply_budget, fetch->held_bytes);
    }
    fetch_reads_clear(&fetch->reads);
    ARRAY_DEINIT(&fetch->reads);

    if (fetch->session == NULL) {
        ARRAY_EACH(slot, &fetch->named) watch_stop(&(*slot)->watch);
        watch_set_deinit(&fetch->own_slots.watches);
    } else if (fetch->is_incremental && fetch_session_is_empty(fetch->session)) {
        fetch_sessions_close(services->fetch_sessions, fetch->session->id);
        release_session(fetch);
    } else {
        out.response.session_id = fetch->session->id;
        release_session(fetch);
    }
    out.response.throttle_time_ms = fetch->throttle_ms;
    request_throttle(fetch->request, fetch->throttle_ms);
    request_reply(fetch->request, &out.response);
}

static void fill_on_worker(struct task *task) {
    struct fetch *fetch = fetch_of(task);
    CHECK(fetch_reads_fill(&fetch->reads, READ_BLOCKING, fetch->buffer));
    continue_on(fetch, fetch->request->loop, reply);
}

static void fill(struct task *task) {
    struct fetch *fetch = fetch_of(task);
    fetch->wait = WAIT_NONE;
    fetch->held_bytes = fetch->reads.allowance.allotted_bytes;
    fetch->buffer = arena_alloc_raw(&fetch->request->arena, fetch->held_bytes);
    if (fetch_reads_fill(&fetch->reads, READ_CACHED, fetch->buffer)) {
        reply(task);
    } else {
        continue_on(fetch, TASK_ON_WORKER, fill_on_worker);
    }
}

static void on_timer(struct task *task) {
    struct fetch *fetch = CONTAINER_OF(task, struct fetch, timer.task);
    fetch->is_expired = true;
    if (fetch->wait == WAIT_FOR_DATA && watch_set_unpark(&fetch->slots->watches)) {
        run_round(&fetch->task);
    }
}

static void on_cancel(void *context) {
    struct fetch *fetch = context;
    fetch->is_expired = true;
    if ((fetch->wait == WAIT_FOR_DATA && watch_set_unpark(&fetch->slots->watches)) ||
        (fetch->wait == WAIT_FOR_MEMORY &&
         budget_cancel(fetch->services->reply_budget, &fetch->claim))) {
        reply(&fetch->task);
    }
}

/* A fetch without a session pays for watches only if it has to wait. True if a partition has
 * changed since it was looked at. */
static bool start_watching(struct fetch *fetch) {
    bool has_missed_change = false;
    fetch->is_watching = true;
    ARRAY_EACH(each, &fetch->named) {
        struct fetch_slot *slot = *each;
        if (slot->watch.partition != NULL) continue;
        watch_start(&slot->watch, &fetch->slots->watches, slot->partition);
        struct log_bounds now = partition_bounds(slot->partition);
        if (partition_is_dropped(slot->partition)) {
            watch_stop(&slot->watch);
            slot->partition = NULL;
        } else if (now.end == slot->bounds.end && now.start == slot->bounds.start &&
                   now.leader_epoch == slot->bounds.leader_epoch) {
            continue;
        }
        fetch_slots_mark_due(fetch->slots, slot);
        has_missed_change = true;
    }
    return has_missed_change;
}

static void park(struct fetch *fetch) {
    keep_bytes(fetch, 0);
    fetch_reads_clear(&fetch->reads);
    remote_client_rest(&fetch->reads.client);
    if (!timer_is_set(&fetch->timer)) {
        int64_t due_us = fetch->request->received_us + (int64_t)fetch->body->max_wait_ms * 1000;
        fetch->timer.task = task_on(fetch->request->loop, on_timer);
        executor_set_timer(fetch->services->host.executor, &fetch->timer, due_us);
        request_on_cancel(fetch->request, on_cancel, fetch);
    }
    fetch->task = task_on(fetch->request->loop, run_round);
    bool has_missed_change = !fetch->is_watching && start_watching(fetch);
    if (!has_missed_change && watch_set_park(&fetch->slots->watches, &fetch->task)) {
        fetch->wait = WAIT_FOR_DATA;
    } else {
        executor_post(fetch->services->host.executor, &fetch->task);
    }
}

static bool has_enough(const struct fetch *fetch) {
    const struct fetch_allowance *allowance = &fetch->reads.allowance;
    size_t min_bytes = MIN((size_t)MAX(fetch->body->min_bytes, 0), allowance->client_bytes);
    return fetch->is_expired || fetch->is_urgent || fetch->reads.has_failure ||
           fetch->reads.has_cold_data || allowance->available_bytes >= min_bytes ||
           fetch_allowance_is_spent(allowance);
}

static void act_on_plan(struct task *task) {
    struct fetch *fetch = fetch_of(task);
    size_t size = fetch->reads.allowance.allotted_bytes;
    if (!has_enough(fetch)) {
        park(fetch);
    } else if (size <= fetch->held_bytes) {
        keep_bytes(fetch, size);
        fill(task);
    } else if (request_is_cancelled(fetch->request)) {
        keep_bytes(fetch, 0);
        reply(task);
    } else { /* The first batch alone is more than the share. */
        keep_bytes(fetch, 0);
        fetch->task = task_on(fetch->request->loop, fill);
        fetch->claim = (struct budget_claim){.bytes = size, .granted = &fetch->task};
        fetch->wait = WAIT_FOR_MEMORY;
        request_on_cancel(fetch->request, on_cancel, fetch);
        if (budget_acquire(fetch->services->reply_budget, &fetch->claim)) fill(task);
    }
}

static void plan_on_worker(struct task *task) {
    struct fetch *fetch = fetch_of(task);
    CHECK(fetch_reads_plan(&fetch->reads, READ_BLOCKING));
    continue_on(fetch, fetch->request->loop, act_on_plan);
}

static void run_round(struct task *task) {
    struct fetch *fetch = fetch_of(task);
    struct fetch_allowance *allowance = &fetch->reads.allowance;
    fetch->wait = WAIT_NONE;
    look_at_due_slots(fetch);
    if (fetch->reads.count > 0) {
        size_t wanted = MIN(allowance->client_bytes, (size_t)SHARE_BYTES_MAX);
        fetch->held_bytes =
            budget_acquire_share(fetch->services->reply_budget, wanted, SHARE_DIVISOR);
        allowance->share_bytes = fetch->held_bytes;
    }
    if (fetch_reads_plan(&fetch->reads, READ_CACHED)) {
        act_on_plan(task);
    } else {
        continue_on(fetch, TASK_ON_WORKER, plan_on_worker);
    }
}

static void on_download(struct remote_client *client) {
    struct fetch *fetch = CONTAINER_OF(client, struct fetch, reads.client);
    watch_set_nudge(&fetch->slots->watches, fetch->services->host.executor);
}

static struct bytes topic_key(const struct fetch *fetch, struct bytes name, const struct uuid *id) {
    return fetch->reads.naming == TOPICS_BY_ID ? bytes_at(id->bytes, sizeof id->bytes) : name;
}

static void follow_without_session(struct fetch *fetch, size_t count) {
    struct request *request = fetch->request;
    fetch->slots = &fetch->own_slots;
    fetch->reads.order = FETCH_IN_ORDER_UNLESS_CUT;
    watch_set_init(&fetch->own_slots.watches);
    struct fetch_slot *slot = ARENA_ARRAY(&request->arena, struct fetch_slot, count);
    ARRAY_EACH(sent, &fetch->body->topics) {
        struct bytes key = topic_key(fetch, sent->topic, &sent->topic_id);
        const struct topic *topic = find_again(fetch, key).topic;
        ARRAY_EACH(asked, &sent->partitions) {
            slot->topic = key;
            slot->asked = *asked;
            slot->partition = topic_partition(topic, asked->partition);
            fetch_slots_mark_due(fetch->slots, slot);
            fetch->named.items[fetch->named.count++] = slot++;
        }
    }
}

static void follow_in_session(struct fetch *fetch) {
    struct fetch_session *session = fetch->session;
    fetch->slots = &session->slots;
    fetch->is_watching = true;
    if (session->isolation != fetch->reads.isolation) fetch_session_mark_all_due(session);
    session->isolation = fetch->reads.isolation;
    uint64_t access = access_stamp(fetch->request);
    if (session->access_stamp != access) fetch_session_unbind_all(session);
    session->access_stamp = access;
    ARRAY_EACH(sent, &fetch->body->topics) {
        struct bytes topic = topic_key(fetch, sent->topic, &sent->topic_id);
        ARRAY_EACH(asked, &sent->partitions) {
            struct fetch_slot *slot = fetch_session_put(session, topic, asked);
            /* Each slot of a new session is due. A repeat adds none, and is answered once. */
            bool is_new = !fetch->is_incremental && session->slots.due.count > fetch->named.count;
            if (is_new) fetch->named.items[fetch->named.count++] = slot;
        }
    }
    if (!fetch->is_incremental) return;
    ARRAY_EACH(sent, &fetch->body->forgotten_topics_data) {
        struct bytes topic = topic_key(fetch, sent->topic, &sent->topic_id);
        ARRAY_EACH(index, &sent->partitions) fetch_session_forget(session, topic, *index);
    }
}

static uint64_t owner_of(const struct fetch *fetch) {
    const char *principal = fetch->request->peer->principal;
    return fetch->services->authorizer == NULL ? 0 : XXH3_64bits(principal, strlen(principal));
}

/* Another's session would tell its topics' names, so a guessed id only makes its owner start
 * anew. */
static enum kafka_error resume_session(struct fetch *fetch) {
    struct fetch_sessions *sessions = fetch->services->fetch_sessions;
    const struct fetch_request *body = fetch->body;
    enum kafka_error error = fetch_sessions_resume(sessions, body->session_id, body->session_epoch,
                                                   fetch->reads.naming, &fetch->session);
    if (error != KAFKA_NONE || fetch->session->owner == owner_of(fetch)) return error;
    fetch_sessions_close(sessions, body->session_id);
    release_session(fetch);
    return KAFKA_FETCH_SESSION_ID_NOT_FOUND;
}

static enum kafka_error take_session(struct fetch *fetch, size_t count) {
    struct fetch_sessions *sessions = fetch->services->fetch_sessions;
    const struct fetch_request *body = fetch->body;
    if (fetch->is_incremental) return resume_session(fetch);
    if (body->session_id != 0) fetch_sessions_close(sessions, body->session_id);
    if (fetch->throttle_ms > 0) return KAFKA_NONE;
    if (body->session_epoch == EPOCH_NEW_SESSION) {
        int64_t now_ms = clock_now_ms(fetch->services->host.clock);
        fetch->session = fetch_sessions_open(sessions, fetch->reads.naming, count, now_ms);
        if (fetch->session != NULL) fetch->session->owner = owner_of(fetch);
    }
    fetch->named.items = ARENA_ARRAY(&fetch->request->arena, struct fetch_slot *, count);
    return KAFKA_NONE;
}

void handle_fetch(const struct services *services, struct request *request) {
    const struct fetch_request *body = request->body;
    size_t count = 0;
    ARRAY_EACH(topic, &body->topics) count += topic->partitions.count;
    if (!records_check_count(services, request, count)) return;

    struct fetch *fetch = ARENA_NEW(&request->arena, struct fetch);
    int32_t max_bytes = MIN(body->max_bytes, services->settings->fetch_max_bytes);
    fetch->services = services;
    fetch->request = request;
    fetch->body = body;
    struct quota_verdict quota = charge(fetch, 0);
    fetch->throttle_ms = quota.throttle_ms;
    fetch->is_incremental =
        body->session_epoch != EPOCH_NO_SESSION && body->session_epoch != EPOCH_NEW_SESSION;
    fetch->reads = (struct fetch_reads){
        .services = services,
        .naming = request->version >= VERSION_TOPIC_IDS ? TOPICS_BY_ID : TOPICS_BY_NAME,
        .isolation = body->isolation_level == 0 ? READ_UNCOMMITTED : READ_COMMITTED,
        .allowance.client_bytes = MIN((size_t)MAX(max_bytes, 0), quota.burst_bytes),
        .client.wake = on_download,
    };
    enum kafka_error error = take_session(fetch, count);
    if (error != KAFKA_NONE || (fetch->throttle_ms > 0 && !fetch->is_incremental)) {
        struct fetch_response response;
        fetch_response_init(&response);
        response.throttle_time_ms = fetch->throttle_ms;
        request_throttle(request, fetch->throttle_ms);
        response.error_code = (int16_t)request_count_error(request, error);
        request_reply(request, &response);
        return;
    }
    if (fetch->session != NULL) {
        follow_in_session(fetch);
    } else {
        follow_without_session(fetch, count);
    }
    if (fetch->throttle_ms > 0) { /* A client past its quota gets nothing, on any connection. */
        reply(&fetch->task);
        return;
    }
    bool is_empty = fetch->session != NULL ? fetch_session_is_empty(fetch->session) : count == 0;
    fetch->is_expired = body->max_wait_ms <= 0 || is_empty;
    run_round(&fetch->task);
}
