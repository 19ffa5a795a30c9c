#include "cluster/joining.h"

#include "base/logger.h"
#include "cluster/follower.h"
#include "store/store.h"

enum { LEASE_SLACK_MS = 1500 }; /* etcd looks for leases that have run out twice a second. */

struct roll_call {
    struct etcd_plan plan;
    struct nodes nodes;
    uint64_t next_session;
};

static void roll_call_cleanup(struct roll_call *roll) {
    etcd_plan_cleanup(&roll->plan);
}

static bool call_roll(struct session *session, struct roll_call *out, struct error *err) {
    etcd_plan_cleanup(&out->plan);
    plan_get(&out->plan, KEY_SESSIONS);
    plan_get_sessions(&out->plan);
    AUTO(layout_content) content = {0};
    if (!plan_run(&out->plan, session->host, session->etcd, err) ||
        !operation_number(&out->plan.then.items[0], &out->next_session, err) ||
        !plan_read_sessions(&out->plan, &content, err)) {
        return false;
    }
    out->nodes = layout_content_nodes(&content, &out->plan.arena);
    return out->next_session <= STORE_INCARNATION_MAX ||
           error_set(err, ERR_LIMIT, "the cluster's brokers have been started %d times",
                     STORE_INCARNATION_MAX);
}

static const struct node *find_holder(struct nodes nodes, int32_t node_id) {
    ARRAY_EACH(node, &nodes) {
        if (node->standing != STANDING_SEALED && node->member.node_id == node_id) return node;
    }
    return NULL;
}

static int32_t find_free_id(struct nodes nodes) {
    int32_t id = 1;
    for (const struct node *holder;
         (holder = find_holder(nodes, id)) != NULL && holder->is_alive;) {
        id++;
    }
    return id;
}

/* The holder may be this broker's own last run. */
static bool outlast_holder(struct session *session, int32_t node_id, struct roll_call *roll,
                           struct error *err) {
    struct clock *clock = session->host.clock;
    int64_t end_ms = clock_now_ms(clock) + session_lease_s(session) * 1000 + LEASE_SLACK_MS;
    for (bool is_first = true;; is_first = false) {
        const struct node *holder = find_holder(roll->nodes, node_id);
        if (holder == NULL || !holder->is_alive) return true;
        if (clock_now_ms(clock) >= end_ms) {
            return error_set(err, ERR_EXISTS,
                             "node.id %" PRId32
                             " is in use by the broker at %s. Choose another, or set none",
                             node_id, QUOTED(holder->member.peer_host));
        }
        if (is_first) {
            logger_info("waiting for the lease of the last broker with node.id %" PRId32, node_id);
        }
        clock_sleep_us(clock, SESSION_RETRY_MS * 1000);
        if (!call_roll(session, roll, err)) return false;
    }
}

static void plan_join(struct etcd_plan *plan, const struct roll_call *roll,
                      const struct peer_member *member, int64_t lease_id) {
    uint32_t number = (uint32_t)roll->next_session;
    const struct node *holder = find_holder(roll->nodes, member->node_id);
    if (holder != NULL) {
        plan_require(plan, ETCD_IS_ABSENT, SESSION_KEY(KEY_ALIVE, holder->session), PLAN_NO_VALUE);
        plan_delete(plan, SESSION_KEY(KEY_OPEN, holder->session), NULL);
    }
    AUTO(writer) encoded = {0};
    member_encode(member, &encoded);
    plan_require(plan, ETCD_EQUALS, KEY_SESSIONS, NUMBER_TEXT(number));
    plan_require(plan, ETCD_IS_BELOW, KEY_FORMAT, NUMBER_TEXT(CLUSTER_FORMAT + 1));
    plan_put(plan, KEY_SESSIONS, NUMBER_TEXT((uint64_t)number + 1));
    plan_put(plan, SESSION_KEY(KEY_MEMBER, number), writer_result(&encoded));
    plan_put(plan, SESSION_KEY(KEY_OPEN, number), bytes_of(standing_name(STANDING_STARTING)));
    plan_put(plan, SESSION_KEY(KEY_ALIVE, number), BYTES_LITERAL(""))->lease_id = lease_id;
    static const char *const counters[] = {KEY_STEP, KEY_HEAD, KEY_TAIL};
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        plan_put(plan, SESSION_KEY(counters[i], number), NUMBER_TEXT(0));
    }
}

/* A try whose reply is lost leaves a session that never renews its lease, and is soon sealed. */
bool joining_join(struct session *session, struct peer_member member, struct error *err) {
    AUTO(roll_call) roll = {0};
    if (!call_roll(session, &roll, err)) return false;
    if (member.node_id < 0) member.node_id = find_free_id(roll.nodes);
    struct etcd_request grant = {ETCD_GRANT, .lease_s = session_lease_s(session)};
    if (!outlast_holder(session, member.node_id, &roll, err) ||
        !etcd_run(session->host, session->etcd, &grant, err)) {
        return false;
    }
    AUTO(etcd_plan) plan = {0};
    plan_join(&plan, &roll, &member, grant.lease_id);
    bool has_run = plan_run(&plan, session->host, session->etcd, err);
    if (!has_run && err->code != ERR_NOT_FOUND) return false;
    if (!has_run || !plan.txn.has_succeeded) {
        return error_set(err, ERR_BUSY, "other brokers keep joining at the same moment");
    }
    session->number = (uint32_t)roll.next_session;
    session->node_id = member.node_id;
    session_start(session, grant.lease_id);
    return true;
}
