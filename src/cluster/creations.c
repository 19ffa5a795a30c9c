#include "cluster/creations.h"

#include "catalog/catalog.h"

struct creation {
    struct peer_visit *visit;
    struct topic_changes changes;
    struct task done;
};

static void answer(struct task *task) {
    struct creation *creation = CONTAINER_OF(task, struct creation, done);
    struct peer_visit *visit = creation->visit;
    struct peer_creations *reply = visit->reply;
    reply->topics.items = peer_creations_topic_array(&visit->arena, creation->changes.count);
    ARRAY_EACH(change, &creation->changes) {
        struct peer_creations_topic *out = &reply->topics.items[reply->topics.count++];
        out->error_code = (int16_t)change->error;
        out->error_message = arena_copy(&visit->arena, bytes_of(change->message));
    }
    topic_changes_deinit(&creation->changes);
    peer_visit_end(visit, NULL);
}

static void serve(struct peer_visit *visit) {
    struct topics *topics = visit->context;
    const struct peer_creations *request = visit->request;
    if (topics_catalog(topics)->is_followed) {
        peer_visit_end(visit, &(struct error){ERR_UNAVAILABLE, "it is not the controller"});
        return;
    }
    struct creation *creation = ARENA_NEW(&visit->arena, struct creation);
    *creation =
        (struct creation){visit,
                          {ARENA_ARRAY(&visit->arena, struct topic_change, request->topics.count),
                           .done = &creation->done},
                          task_on(0, answer)};
    ARRAY_EACH(asked, &request->topics) {
        struct topic_change *change = &creation->changes.items[creation->changes.count++];
        *change = (struct topic_change){asked->is_wanted_new ? TOPIC_CREATE : TOPIC_ENSURE,
                                        asked->name, .partition_count = asked->partition_count,
                                        .replication_factor = -1};
        change->edits.items = ARENA_ARRAY(&visit->arena, struct config_edit, asked->configs.count);
        ARRAY_EACH(config, &asked->configs) {
            change->edits.items[change->edits.count++] =
                (struct config_edit){CONFIG_SET, config->name, config->value};
        }
    }
    topics_change(topics, &creation->changes);
}

void creations_serve(struct peers *peers, struct topics *topics) {
    peers_serve(peers, PEER_CREATE_TOPICS, serve, topics);
}

struct forwarding {
    struct topics *topics;
    struct topic_changes *changes;
    struct peer_creations reply;
    struct peer_call call;
    struct task done;
};

static void take_outcomes(struct task *task) {
    struct forwarding *forwarding = CONTAINER_OF(task, struct forwarding, done);
    struct topic_changes *changes = forwarding->changes;
    const struct peer_call *call = &forwarding->call;
    size_t next = 0;
    ARRAY_EACH(change, changes) {
        if (change->error != KAFKA_NONE) continue;
        const struct peer_creations_topic *outcome =
            call->error.code == ERR_NONE && next < forwarding->reply.topics.count
                ? &forwarding->reply.topics.items[next++]
                : NULL;
        if (outcome != NULL && outcome->error_code != KAFKA_NONE) {
            change->error = (enum kafka_error)outcome->error_code;
            change->message =
                (const char *)arena_copy(&changes->arena, outcome->error_message).data ?: "";
        } else if ((change->topic = topics_find(forwarding->topics, change->name)) == NULL) {
            change->error = KAFKA_LEADER_NOT_AVAILABLE;
            change->message = outcome == NULL ? call->error.text : "it has just been deleted";
        }
    }
    executor_post(call->peers->session->host.executor, changes->done);
}

static struct peer_creations_topic pack(const struct topic_change *change, struct arena *arena) {
    struct peer_creations_topic out = {change->name,
                                       change->kind == TOPIC_CREATE,
                                       change->partition_count,
                                       {peer_creations_config_array(arena, change->edits.count)}};
    ARRAY_EACH(edit, &change->edits) {
        out.configs.items[out.configs.count++] =
            (struct peer_creations_config){edit->name, edit->value};
    }
    return out;
}

void creations_forward(struct peers *peers, struct topics *topics, struct topic_changes *changes) {
    struct arena *arena = &changes->arena;
    struct peer_creations request = {{peer_creations_topic_array(arena, changes->count)}};
    ARRAY_EACH(change, changes) {
        if (change->error != KAFKA_NONE) continue;
        if (!changes->is_dry_run &&
            (change->kind == TOPIC_CREATE || change->kind == TOPIC_ENSURE)) {
            request.topics.items[request.topics.count++] = pack(change, arena);
        } else {
            change->error = KAFKA_NOT_CONTROLLER;
            change->message = "another broker is the controller";
        }
    }
    struct forwarding *forwarding = ARENA_NEW(arena, struct forwarding);
    *forwarding = (struct forwarding){topics, changes, .done = task_on(0, take_outcomes)};
    forwarding->call = (struct peer_call){PEER_CREATE_TOPICS,
                                          layout_controller(&peers->session->layout),
                                          &request,
                                          &forwarding->reply,
                                          arena,
                                          &forwarding->done};
    peers_call(peers, &forwarding->call);
}
