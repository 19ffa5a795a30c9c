/* A client's request to the group coordinator, with room for its answer. */
#pragma once

#include "base/arena.h"
#include "os/executor.h"
#include "wire/kafka_error.h"

/* The request and response are the structs of wire/messages.h for the API of that name. Calls that
 * name one of a request's several groups have their types beside them. */
enum group_call_kind {
    GROUP_CALL_JOIN,
    GROUP_CALL_SYNC,
    GROUP_CALL_HEARTBEAT,
    GROUP_CALL_LEAVE,
    GROUP_CALL_CONSUMER_HEARTBEAT, /* The kinds up to here wait only for GROUP_WAIT_MEMBERS. */
    GROUP_CALL_OFFSET_COMMIT,
    GROUP_CALL_TXN_OFFSET_COMMIT, /* OffsetCommit's types, with TxnOffsetCommit's version. */
    GROUP_CALL_OFFSET_DELETE,
    GROUP_CALL_OFFSET_FETCH,      /* offset_fetch_request_group, offset_fetch_response_group. */
    GROUP_CALL_DESCRIBE,          /* No request; describe_groups_response_group. */
    GROUP_CALL_CONSUMER_DESCRIBE, /* No request; consumer_group_describe_response_group. */
    GROUP_CALL_DELETE,            /* No request or response. */
    GROUP_CALL_LIST,              /* Names no group. Adds one shard's groups to the response. */
};

/* What must be durable before an answer may be sent. */
enum group_wait { GROUP_WAIT_NOTHING, GROUP_WAIT_MEMBERS, GROUP_WAIT_ALL };

struct group_producer {
    int64_t id;
    int16_t epoch;
};

/* Which topics a caller may know of and use. Its functions neither block nor take a lock above
 * RANK_LEAF. */
struct topic_screen {
    /* The first is for a topic that the request names, and audits a denial. */
    bool (*permits)(const struct topic_screen *screen, struct bytes name);
    bool (*shows)(const struct topic_screen *screen, struct bytes name);
    uint64_t stamp; /* Not 0. Equal for two screens only if they give the same answers. */
};

/* A NULL screen lets all through. */
static inline bool screen_permits(const struct topic_screen *screen, struct bytes name) {
    return screen == NULL || screen->permits(screen, name);
}

static inline bool screen_shows(const struct topic_screen *screen, struct bytes name) {
    return screen == NULL || screen->shows(screen, name);
}

/* The call, its messages and its arena are lent to the coordinator until `done` runs. */
struct group_call {
    enum group_call_kind kind;
    int16_t version;
    struct bytes group_id;
    struct bytes client_id;
    struct bytes client_host;
    const struct topic_screen *screen; /* For offsets and regexes. May be NULL. */
    bool requires_stable;              /* OFFSET_FETCH. */
    struct group_producer producer;    /* TXN_OFFSET_COMMIT. */
    /* For the same. If not 0, it is one more than a guard of partition_guard_txn. */
    int64_t txn_guard_end;
    const void *request;
    void *response;      /* Set to its defaults by the caller. */
    struct arena *arena; /* Gets all that the response points to, apart from the request's bytes. */
    struct task *done;

    /* The outcome for the whole group, which the caller puts where the response has room for it. */
    enum kafka_error error;
    const char *message; /* May be NULL. */

    /* Private, and zero at first. */
    enum group_wait wait;
    struct group_call **held_at; /* The member's field that points here while the call is held. */
    struct link link;
};
