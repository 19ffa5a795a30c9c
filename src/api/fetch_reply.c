#include "api/fetch_reply.h"

#include "catalog/settings.h"

enum { VERSION_STORAGE_ERROR = 6, VERSION_LEADER_HINTS = 16 };

void fetch_reply_init(struct fetch_reply *reply, struct request *request,
                      const struct fetch_reads *reads, size_t slot_count) {
    *reply = (struct fetch_reply){.request = request, .reads = reads};
    fetch_response_init(&reply->response);
    reply->response.responses.items =
        arena_alloc_raw(&request->arena, slot_count * sizeof(struct fetch_response_topic));
    reply->next = arena_alloc_raw(&request->arena, slot_count * sizeof *reply->next);
}

static struct bytes records_of(const struct fetch_slot *slot) {
    return slot->read != NULL && slot->read->records.size > 0 ? slot->read->records
                                                              : BYTES_LITERAL("");
}

bool fetch_slot_has_news(const struct fetch_slot *slot) {
    return slot->error != KAFKA_NONE || slot->divergence.offset >= 0 || records_of(slot).size > 0 ||
           slot->bounds.end != slot->reported_end || slot->bounds.start != slot->reported_start;
}

/* Neighbours in one topic share an entry. */
static struct fetch_response_topic *topic_for(struct fetch_reply *reply, struct bytes topic) {
    bool is_by_id = reply->reads->naming == TOPICS_BY_ID;
    struct fetch_response_topic *entry =
        reply->response.responses.items + reply->response.responses.count;
    if (reply->response.responses.count > 0) {
        struct fetch_response_topic *last = entry - 1;
        struct bytes id = bytes_at(last->topic_id.bytes, sizeof last->topic_id.bytes);
        if (bytes_equal(topic, is_by_id ? id : last->topic)) return last;
    }
    reply->response.responses.count++;
    fetch_response_topic_init(entry);
    if (is_by_id) {
        memcpy(entry->topic_id.bytes, topic.data, sizeof entry->topic_id.bytes);
    } else {
        entry->topic = arena_copy(&reply->request->arena, topic);
    }
    entry->partitions.items = reply->next;
    return entry;
}

static void list_aborted(struct fetch_reply *reply, const struct fetch_slot *slot,
                         struct fetch_response_partition *out) {
    out->aborted_transactions.is_null = false;
    if (out->records.size == 0) return;
    struct aborted_ranges ranges = {0};
    struct offset_range offsets = {slot->asked.fetch_offset, slot->read->end_offset};
    view_aborted(&slot->read->view, offsets, &ranges);
    out->aborted_transactions.count = ranges.count;
    out->aborted_transactions.items =
        fetch_response_aborted_transaction_array(&reply->request->arena, ranges.count);
    for (size_t i = 0; i < ranges.count; i++) {
        out->aborted_transactions.items[i] = (struct fetch_response_aborted_transaction){
            ranges.items[i].producer_id, ranges.items[i].first_offset};
    }
    ARRAY_DEINIT(&ranges);
}

/* Spares the client a Metadata request. */
static void name_leader(struct fetch_reply *reply, const struct fetch_slot *slot,
                        struct fetch_response_partition *out) {
    const struct broker_settings *settings = reply->reads->services->settings;
    const struct peer *peer = reply->request->peer;
    out->current_leader.leader_id = settings->node_id;
    out->current_leader.leader_epoch = slot->bounds.leader_epoch;
    if (reply->response.node_endpoints.count > 0) return;
    struct fetch_response_node_endpoint *node =
        fetch_response_node_endpoint_array(&reply->request->arena, 1);
    *node =
        (struct fetch_response_node_endpoint){settings->node_id, bytes_of(peer->advertised_host),
                                              peer->advertised_port, bytes_of(settings->rack)};
    reply->response.node_endpoints.items = node;
    reply->response.node_endpoints.count = 1;
}

void fetch_reply_add(struct fetch_reply *reply, struct fetch_slot *slot) {
    int version = reply->request->version;
    topic_for(reply, slot->topic)->partitions.count++;
    struct fetch_response_partition *out = reply->next++;
    fetch_response_partition_init(out);
    out->partition_index = slot->asked.partition;
    out->records = records_of(slot);
    out->aborted_transactions.is_null = slot->partition != NULL;
    if (slot->error == KAFKA_NONE) {
        out->high_watermark = slot->bounds.end;
        out->last_stable_offset = slot->bounds.stable;
        out->log_start_offset = slot->bounds.start;
        out->diverging_epoch.epoch = slot->divergence.epoch;
        out->diverging_epoch.end_offset = slot->divergence.offset;
        if (reply->reads->isolation == READ_COMMITTED && slot->divergence.offset < 0) {
            list_aborted(reply, slot, out);
        }
    } else {
        bool is_too_new = slot->error == KAFKA_STORAGE_ERROR && version < VERSION_STORAGE_ERROR;
        out->error_code = (int16_t)request_count_error(
            reply->request, is_too_new ? KAFKA_NOT_LEADER_OR_FOLLOWER : slot->error);
        out->high_watermark = -1;
        if (slot->error == KAFKA_FENCED_LEADER_EPOCH && !slot->bounds.is_away &&
            version >= VERSION_LEADER_HINTS) {
            name_leader(reply, slot, out);
        }
    }
    slot->reported_start = out->log_start_offset;
    slot->reported_end = out->high_watermark;
}
