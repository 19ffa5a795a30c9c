/* What this broker knows of the cluster: its members, and who leads each log. It is etcd's watched
 * keys as of one revision. Only the follower changes it. Any thread may read, under any lock above
 * RANK_LEAF. No I/O. */
#pragma once

#include "base/map.h"
#include "base/mutex.h"
#include "cluster/keys.h"
#include "cluster/records.h"
#include "etcd/etcd.h"

/* A session's standing is the value of its `open` key. Without that key it is sealed, for good. */
enum standing {
    STANDING_SEALED,
    STANDING_STARTING,
    STANDING_SERVING,
    STANDING_DRAINING,
    STANDING_LEAVING
};

const char *standing_name(enum standing standing);

/* One run of a broker. */
struct node {
    uint32_t session;
    enum standing standing;
    bool is_alive; /* It has a lease. */
    struct peer_member member;
};

struct nodes {
    struct node *items; /* In order of session. */
    size_t count;
};

/* Borrowed, or NULL. The second is the oldest session that is not sealed. */
const struct node *nodes_find(struct nodes nodes, uint32_t session);
const struct node *nodes_controller(struct nodes nodes);

bool nodes_have_other_serving(struct nodes nodes, uint32_t session);

struct owned_log {
    uint64_t log_id;
    struct owner owner;
};

struct owned_logs {
    ARRAY_FIELDS(struct owned_log);
};

static inline void owned_logs_cleanup(struct owned_logs *logs) {
    ARRAY_DEINIT(logs);
}

struct log_tally {
    uint32_t session;
    size_t count;
};

struct layout_content {
    ARRAY(struct member_slot *) members;
    struct owner_slot *owners;
    ARRAY(struct log_tally) tallies; /* Of `owners`, by session. None is 0. */
    uint64_t format;
    int64_t stamp; /* The revision of the latest change that it has seen. */
};

void layout_content_cleanup(struct layout_content *content);

/* Takes in a key, or its deletion. It ignores those that it does not know. */
MUST_USE bool layout_content_apply(struct layout_content *content, const struct etcd_pair *pair,
                                   struct error *err);
struct nodes layout_content_nodes(const struct layout_content *content, struct arena *arena);

struct layout {
    struct executor *executor;
    struct mutex mutex; /* RANK_LEAF. Guards the fields below. */
    struct layout_content content;
    int64_t revision;
    struct list waiters;
};

void layout_init(struct layout *layout, struct executor *executor);
void layout_deinit(struct layout *layout);

/* For the follower. The second swaps the two contents. Neither wakes those who wait: the third
 * does, once all that follows from the change has been done. */
MUST_USE bool layout_apply(struct layout *layout, struct etcd_pairs events, struct error *err);
void layout_swap(struct layout *layout, struct layout_content *content);
void layout_reach(struct layout *layout, int64_t revision);

/* Every broker's layout comes to a stamp, and to the revision of any write of a watched key. */
int64_t layout_stamp(struct layout *layout);

/* True if it is there already. Otherwise posts `reached` once it is. */
MUST_USE bool layout_await(struct layout *layout, int64_t revision, struct task *reached);

uint64_t layout_format(struct layout *layout);
struct nodes layout_nodes(struct layout *layout, struct arena *arena); /* The sealed ones too. */
uint32_t layout_controller(struct layout *layout);                     /* Its session, or 0. */

/* False if the session is sealed. */
MUST_USE bool layout_find_node(struct layout *layout, uint32_t session, struct arena *arena,
                               struct node *out);

struct leader {
    struct owner owner;
    bool is_known;   /* The log has an owner key. */
    bool is_member;  /* That owner's stream may still have records of it. */
    int32_t node_id; /* -1 if the owner is sealed, or is nobody. */
};

struct leader layout_leader(struct layout *layout, uint64_t log_id);

#define EVERY_SESSION UINT32_MAX
struct owned_logs layout_logs(struct layout *layout, uint32_t session);
size_t layout_count_logs(struct layout *layout, uint32_t session);
