/* Calls from one broker to another, or to itself. Any thread may call, under no lock.
 *
 * E1: A call that fails may have been served, or may yet be. It is served at most once, and only by
 *     the session that it is for.
 * E2: Whoever gets a call or its reply has first come to the layout and catalog that its sender
 *     had. */
#pragma once

#include "cluster/session.h"
#include "os/network.h"

/* The numbers are sent. Beside each are the types of its request and its reply. */
enum peer_kind {
    PEER_KAFKA,           /* peer_kafka_call, peer_bytes */
    PEER_ADMIN,           /* peer_admin_call, peer_admin_reply */
    PEER_CREATE_TOPICS,   /* peer_creations both ways */
    PEER_ADMIT,           /* peer_admission, peer_numbers: the error as `kind` */
    PEER_MARK,            /* peer_markers, peer_numbers: an error for each */
    PEER_SHOW_LOGS,       /* peer_numbers: a showing and log ids; peer_logs */
    PEER_READ,            /* peer_read, peer_bytes */
    PEER_UPLOAD,          /* peer_numbers: blob ids; peer_numbers: two sizes for each */
    PEER_GIVE,            /* peer_moves, peer_numbers: nothing */
    PEER_SETTLE,          /* peer_settling, peer_numbers: nothing */
    PEER_HOLD,            /* peer_numbers: a token; peer_numbers: the epoch of each shard */
    PEER_RESUME,          /* The same */
    PEER_SAVE_OFFSETS,    /* peer_offsets both ways */
    PEER_RESTORE_OFFSETS, /* The same */
    PEER_COPY_OFFSETS,    /* peer_name, peer_groups */
    PEER_LIST_TXNS,       /* peer_name, peer_txns */
    PEER_KIND_COUNT,
};

/* Zero the rest. It must stay in place until `done` runs. */
struct peer_call {
    enum peer_kind kind;
    uint32_t session;
    const void *request; /* Needed only until the call has begun. */
    void *reply;
    struct arena *arena; /* Gets what the reply points to. Lent until `done` runs. */
    struct task *done;

    struct error error; /* Out: the handler's, ERR_UNAVAILABLE or ERR_STOPPING. */

    struct peers *peers; /* Private. */
    struct network_call network;
    struct writer encoded;
    struct task step;
};

/* A call as its handler sees it. The handler may lend it to other threads, and ends it once. */
struct peer_visit {
    uint32_t sender;
    const void *request;
    void *reply; /* Zeroed. */
    struct arena arena;
    void *context; /* Of peers_serve. */

    struct peers *peers; /* Private. */
    enum peer_kind kind;
    struct network_visit *remote;
    struct peer_call *local;
    struct task step;
};

/* Sends the reply, or `failure` unless that is NULL. */
void peer_visit_end(struct peer_visit *visit, const struct error *failure);

/* For a handler that blocks: the same, by its outcome. */
static inline void peer_visit_conclude(struct peer_visit *visit, bool has_worked,
                                       const struct error *err) {
    peer_visit_end(visit, has_worked ? NULL : err);
}

/* Each ends the visit without a failure, later: once all that this broker has accepted is durable,
 * or once its session is confirmed. */
struct store;
void peer_visit_end_when_durable(struct peer_visit *visit, struct store *store);
void peer_visit_end_when_confirmed(struct peer_visit *visit);

struct peer_handler {
    void (*serve)(struct peer_visit *visit);
    void *context;
};

struct peers {
    struct session *session;
    struct network *network; /* Borrowed. */
    struct network_receiver receiver;
    atomic_uint_fast64_t call_count, failure_count;

    struct mutex mutex; /* RANK_LEAF. Guards the fields below. */
    struct peer_handler handlers[PEER_KIND_COUNT];
    uint32_t number; /* The session's, once it serves. */
    bool is_stopped;
    size_t visit_count;
    ARRAY(struct peer_address) called; /* The sessions that it has called, until they are sealed. */
};

void peers_init(struct peers *peers, struct session *session);
void peers_deinit(struct peers *peers);

/* `serve` runs on loop 0 for the calls that must be quick, and otherwise on an urgent worker. */
void peers_serve(struct peers *peers, enum peer_kind kind, void (*serve)(struct peer_visit *visit),
                 void *context);

/* Visits are refused before the first, and from the second on. That also fails all calls. */
void peers_begin_serving(struct peers *peers);
void peers_interrupt(struct peers *peers);
bool peers_are_interrupted(struct peers *peers); /* Or the session is lost. */
void peers_await_visits(struct peers *peers);    /* Blocks. */

/* Fails the open calls to sessions that have been sealed. */
void peers_cut_sealed(struct peers *peers);

void peers_call(struct peers *peers, struct peer_call *call);

/* Makes the calls together, and waits for all. It gives them their `done` and their `arena`.
 * Fails as the first of them does. Blocks. */
MUST_USE bool peers_call_all(struct peers *peers, struct peer_call *calls, size_t count,
                             struct arena *arena, struct error *err);
