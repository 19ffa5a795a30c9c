/* ListOffsets and OffsetForLeaderEpoch. Only a search by time reads records, on a worker. One
 * that needs a download gives the worker back, and is tried again when that has ended. */
#include "api/records.h"

#include "api/access.h"
#include "blob/log_search.h"
#include "blob/remote.h"
#include "partition/partition.h"
#include "partition/watch.h"
#include "tier/offsets.h"
#include "wire/messages.h"

#include <stdlib.h>

enum {
    ASK_LATEST = -1,
    ASK_EARLIEST = -2,
    ASK_MAX_TIMESTAMP = -3,
    ASK_EARLIEST_LOCAL = -4,
    ASK_LATEST_TIERED = -5,
    ASK_EARLIEST_PENDING_UPLOAD = -6,
};

enum { NOT_ANSWERED = INT16_MIN }; /* In place of an error code. */

struct query {
    struct bytes topic;
    struct partition *partition; /* Or NULL. */
    bool is_tiered;
    bool is_answered;
    const struct list_offsets_request_partition *asked;
    struct list_offsets_response_partition *answer;
};

struct listing {
    const struct services *services;
    struct request *request;
    enum isolation isolation;
    struct {
        struct query *items;
        size_t count;
    } queries;
    struct list_offsets_response response;
    struct task task;
    struct remote_client client;
    struct watch_set downloads; /* Has no watches. */
    atomic_bool is_cancelled;
};

static int first_version_for(int64_t timestamp) {
    switch (timestamp) {
    case ASK_MAX_TIMESTAMP: return 7;
    case ASK_EARLIEST_LOCAL: return 8;
    case ASK_LATEST_TIERED: return 9;
    case ASK_EARLIEST_PENDING_UPLOAD: return 11;
    default: return timestamp >= ASK_EARLIEST ? 1 : INT16_MAX;
    }
}

static bool is_search(const struct query *query) {
    return query->asked->timestamp >= 0 || query->asked->timestamp == ASK_MAX_TIMESTAMP;
}

static int64_t find_bound(const struct query *query, const struct view *view) {
    if (query->asked->timestamp == ASK_EARLIEST) return view->bounds.start;
    if (query->asked->timestamp == ASK_EARLIEST_LOCAL) return tier_local_start(view);
    if (!query->is_tiered) return -1;
    int64_t end = tier_uploaded_end(view);
    if (query->asked->timestamp == ASK_EARLIEST_PENDING_UPLOAD) return end;
    return end > view->bounds.start ? end - 1 : -1;
}

static bool find(struct listing *listing, const struct query *query, const struct view *view,
                 struct found_record *found, struct error *err) {
    int64_t timestamp = query->asked->timestamp;
    struct offset_range visible = {view->bounds.start,
                                   log_visible_end(view->bounds, listing->isolation)};
    if (timestamp == ASK_LATEST) {
        *found = (struct found_record){visible.end, -1, view->bounds.leader_epoch};
        return true;
    }
    if (!is_search(query)) {
        int64_t offset = find_bound(query, view);
        *found = (struct found_record){offset, -1, offset < 0 ? -1 : view_epoch_at(view, offset)};
        return true;
    }
    struct remote_reader reader = {.client = &listing->client, .place = ~timestamp};
    struct read_mode mode = {.may_block = true, .reader = &reader};
    bool is_found = timestamp >= 0 ? log_search_time(view, visible, timestamp, mode, found, err)
                                   : log_search_latest(view, visible, mode, found, err);
    if (is_found || err->code != ERR_PENDING) remote_reader_finish(&reader);
    return is_found;
}

static enum kafka_error answer_query(struct listing *listing, struct query *query) {
    AUTO(view) view = partition_view(query->partition);
    /* Its view is empty, and would answer that no record matches. */
    if (partition_is_dropped(query->partition)) return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    enum kafka_error error = records_check_leader(query->asked->current_leader_epoch, view.bounds);
    if (error != KAFKA_NONE) return error;

    struct found_record found;
    struct error err;
    if (find(listing, query, &view, &found, &err)) {
        query->is_answered = true;
        query->answer->offset = found.offset;
        query->answer->timestamp = found.timestamp;
        query->answer->leader_epoch = found.leader_epoch;
        return KAFKA_NONE;
    }
    if (err.code == ERR_PENDING) {
        return listing->is_cancelled ? KAFKA_NOT_LEADER_OR_FOLLOWER : KAFKA_NONE;
    }
    return records_report_failure(listing->services, query->topic, query->asked->partition_index,
                                  &err);
}

/* False if some wait for a download. */
static bool answer_queries(struct listing *listing) {
    bool is_done = true;
    ARRAY_EACH(query, &listing->queries) {
        if (query->is_answered || query->answer->error_code != KAFKA_NONE) continue;
        query->answer->error_code = (int16_t)answer_query(listing, query);
        is_done &= query->is_answered || query->answer->error_code != KAFKA_NONE;
    }
    return is_done;
}

static void send_reply(struct listing *listing) {
    size_t topic_count = 0;
    ARRAY_EACH(topic, &listing->response.topics) {
        size_t count = 0;
        ARRAY_EACH(answer, &topic->partitions) {
            if (answer->error_code == NOT_ANSWERED) continue;
            request_count_error(listing->request, answer->error_code);
            topic->partitions.items[count++] = *answer;
        }
        bool is_only_repeats = count == 0 && topic->partitions.count > 0;
        topic->partitions.count = count;
        if (!is_only_repeats) listing->response.topics.items[topic_count++] = *topic;
    }
    listing->response.topics.count = topic_count;
    request_reply(listing->request, &listing->response);
}

static void end_search(struct task *task) {
    struct listing *listing = CONTAINER_OF(task, struct listing, task);
    remote_client_leave(&listing->client);
    watch_set_deinit(&listing->downloads);
    send_reply(listing);
}

static void search_on_worker(struct task *task) {
    struct listing *listing = CONTAINER_OF(task, struct listing, task);
    if (answer_queries(listing)) {
        listing->task = task_on(listing->request->loop, end_search);
    } else {
        remote_client_rest(&listing->client);
        if (watch_set_park(&listing->downloads, task)) return;
    }
    executor_post(listing->services->host.executor, task);
}

static void on_download(struct remote_client *client) {
    struct listing *listing = CONTAINER_OF(client, struct listing, client);
    watch_set_nudge(&listing->downloads, listing->services->host.executor);
}

static void on_cancel(void *context) {
    struct listing *listing = context;
    listing->is_cancelled = true;
    on_download(&listing->client);
}

static void start_search(struct listing *listing) {
    listing->client.wake = on_download;
    watch_set_init(&listing->downloads);
    request_on_cancel(listing->request, on_cancel, listing);
    listing->task = task_on(TASK_ON_WORKER, search_on_worker);
    executor_post(listing->services->host.executor, &listing->task);
}

static int compare_queries(const void *left, const void *right) {
    const struct query *a = left;
    const struct query *b = right;
    int32_t a_index = a->asked->partition_index;
    int32_t b_index = b->asked->partition_index;
    if (a_index != b_index) return a_index < b_index ? -1 : 1;
    return bytes_compare(a->topic, b->topic);
}

/* A partition that is named twice gets one answer. */
static void refuse_repeats(struct listing *listing) {
    struct query *queries = listing->queries.items;
    qsort(queries, listing->queries.count, sizeof *queries, compare_queries);
    for (size_t i = 1; i < listing->queries.count; i++) {
        if (compare_queries(&queries[i - 1], &queries[i]) != 0) continue;
        queries[i - 1].answer->error_code = NOT_ANSWERED;
        queries[i].answer->error_code = KAFKA_INVALID_REQUEST;
    }
}

static void add_topic(struct listing *listing, const struct list_offsets_request_topic *sent,
                      struct list_offsets_response_topic *out) {
    struct request *request = listing->request;
    const struct services *services = listing->services;
    struct found_topic found = access_topic(services, request, sent->name);
    const struct topic *topic = found.topic;
    out->name = sent->name;
    out->partitions.items =
        list_offsets_response_partition_array(&request->arena, sent->partitions.count);
    ARRAY_EACH(asked, &sent->partitions) {
        struct query query = {
            .topic = sent->name,
            .partition = topic_partition(topic, asked->partition_index),
            .is_tiered =
                topic != NULL && services->settings->bucket_url != NULL && tier_covers(topic),
            .asked = asked,
            .answer = &out->partitions.items[out->partitions.count++],
        };
        query.answer->partition_index = asked->partition_index;
        if (found.error == KAFKA_TOPIC_AUTHORIZATION_FAILED) {
            query.answer->error_code = (int16_t)found.error;
            continue;
        }
        if (request->version < first_version_for(asked->timestamp)) {
            query.answer->error_code = KAFKA_UNSUPPORTED_VERSION;
        } else if (query.partition == NULL) {
            query.answer->error_code = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        }
        listing->queries.items[listing->queries.count++] = query;
    }
}

void handle_list_offsets(const struct services *services, struct request *request) {
    const struct list_offsets_request *body = request->body;
    size_t count = 0;
    ARRAY_EACH(topic, &body->topics) count += topic->partitions.count;
    if (!records_check_count(services, request, count)) return;

    struct listing *listing = ARENA_NEW(&request->arena, struct listing);
    bool is_committed = body->replica_id == -1 && body->isolation_level != 0;
    listing->services = services;
    listing->request = request;
    listing->isolation = is_committed ? READ_COMMITTED : READ_UNCOMMITTED;
    listing->queries.items = ARENA_ARRAY(&request->arena, struct query, count);
    struct list_offsets_response *response = &listing->response;
    list_offsets_response_init(response);
    response->topics.items = list_offsets_response_topic_array(&request->arena, body->topics.count);
    ARRAY_EACH(topic, &body->topics) {
        add_topic(listing, topic, &response->topics.items[response->topics.count++]);
    }
    refuse_repeats(listing);

    ARRAY_EACH(query, &listing->queries) {
        if (query->answer->error_code != KAFKA_NONE || !is_search(query)) continue;
        start_search(listing);
        return;
    }
    CHECK(answer_queries(listing));
    send_reply(listing);
}

static enum kafka_error
find_epoch_end(struct found_topic found,
               const struct offset_for_leader_epoch_request_partition *asked,
               struct offset_for_leader_epoch_response_partition *out) {
    enum kafka_error error = found_partition_error(found, asked->partition);
    if (error != KAFKA_NONE) return error;
    AUTO(view) view = partition_view(topic_partition(found.topic, asked->partition));
    error = records_check_leader(asked->current_leader_epoch, view.bounds);
    if (error != KAFKA_NONE) return error;
    struct epoch_end end = view_epoch_end(&view, asked->leader_epoch);
    out->leader_epoch = end.epoch;
    out->end_offset = end.offset;
    return KAFKA_NONE;
}

void handle_offset_for_leader_epoch(const struct services *services, struct request *request) {
    const struct offset_for_leader_epoch_request *body = request->body;
    struct arena *arena = &request->arena;
    struct offset_for_leader_epoch_response response;
    offset_for_leader_epoch_response_init(&response);
    response.topics.items = offset_for_leader_epoch_response_topic_array(arena, body->topics.count);
    ARRAY_EACH(sent, &body->topics) {
        struct found_topic found = access_topic(services, request, sent->topic);
        struct offset_for_leader_epoch_response_topic *out =
            &response.topics.items[response.topics.count++];
        out->topic = sent->topic;
        out->partitions.items =
            offset_for_leader_epoch_response_partition_array(arena, sent->partitions.count);
        ARRAY_EACH(asked, &sent->partitions) {
            struct offset_for_leader_epoch_response_partition *answer =
                &out->partitions.items[out->partitions.count++];
            answer->partition = asked->partition;
            answer->error_code =
                (int16_t)request_count_error(request, find_epoch_end(found, asked, answer));
        }
    }
    request_reply(request, &response);
}
