/* Each consumer is the one member of a group of its own. It joins, sends heartbeats and commits an
 * offset for every partition, but fetches nothing. At the end each group's offsets are read back.
 *
 *     run MILLISECONDS     Every group commits and waits, over and over.
 *     pace MILLISECONDS    The groups take turns to commit at a fixed rate, and never wait. */
#include "base/mem.h"
#include "client.h"
#include "latency.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { JOIN_POLL_MS = 10, LATENCY_COUNT_FIRST = 4096 };

static const char *const member_tuning[] = {
    "enable.auto.commit=false",
    "max.poll.interval.ms=86400000", /* Nobody polls a member. */
    NULL,
};

struct member {
    rd_kafka_t *client;
    rd_kafka_topic_partition_list_t *partitions; /* A list gets tied to the client that uses it. */
    int64_t offset;                              /* The last that it sent. */
};

struct commit {
    struct member *member;
    uint64_t sent_ns;
};

struct groups {
    const struct load_shape *shape;
    struct member *members;
    rd_kafka_queue_t *answers; /* To the commits of all members. */
    uint64_t turn;
    uint64_t sent_count, answered_count; /* In the current step. */
    uint64_t *latencies_ns;
    uint64_t latency_count_max;
};

static void check_code(rd_kafka_resp_err_t code, const char *action) {
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) load_fail("%s: %s", action, rd_kafka_err2str(code));
}

static struct member open_member(const struct load_shape *shape, uint32_t number) {
    char id[320];
    (void)snprintf(id, sizeof(id), "group.id=%s-%" PRIu32, shape->topic, number);
    const char *identity[] = {id, NULL};
    const char *const *tunings[] = {member_tuning, identity, NULL};
    rd_kafka_t *client = client_open(shape, RD_KAFKA_CONSUMER, tunings);
    rd_kafka_topic_destroy(client_open_topic(shape, client));
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, shape->topic, RD_KAFKA_PARTITION_UA);
    check_code(rd_kafka_subscribe(client, topics), "subscribe");
    rd_kafka_topic_partition_list_destroy(topics);
    int count = (int)shape->partition_count;
    rd_kafka_topic_partition_list_t *partitions = rd_kafka_topic_partition_list_new(count);
    rd_kafka_topic_partition_list_add_range(partitions, shape->topic, 0, count - 1);
    return (struct member){.client = client, .partitions = partitions};
}

static bool has_joined(const struct member *member) {
    rd_kafka_topic_partition_list_t *assigned = NULL;
    check_code(rd_kafka_assignment(member->client, &assigned), "get an assignment");
    bool has_all = assigned->cnt == member->partitions->cnt;
    rd_kafka_topic_partition_list_destroy(assigned);
    return has_all;
}

static void send_commit(struct groups *groups, struct member *member) {
    member->offset++;
    for (int i = 0; i < member->partitions->cnt; i++) {
        member->partitions->elems[i].offset = member->offset;
    }
    struct commit *commit = MEM_NEW(struct commit);
    *commit = (struct commit){.member = member, .sent_ns = load_now_ns()};
    check_code(
        rd_kafka_commit_queue(member->client, member->partitions, groups->answers, NULL, commit),
        "commit");
    groups->sent_count++;
}

/* Returns the member whose commit was answered, or NULL if none was in that time. */
static struct member *take_answer(struct groups *groups, int timeout_ms) {
    rd_kafka_event_t *event = rd_kafka_queue_poll(groups->answers, timeout_ms);
    if (event == NULL) return NULL;
    check_code(rd_kafka_event_error(event), "commit");
    const rd_kafka_topic_partition_list_t *results = rd_kafka_event_topic_partition_list(event);
    for (int i = 0; i < results->cnt; i++) check_code(results->elems[i].err, "commit");
    AUTO_FREE struct commit *commit = rd_kafka_event_opaque(event);
    rd_kafka_event_destroy(event);
    if (groups->answered_count == groups->latency_count_max) {
        groups->latency_count_max *= 2;
        groups->latencies_ns =
            mem_resize(groups->latencies_ns, groups->latency_count_max, sizeof(uint64_t));
    }
    groups->latencies_ns[groups->answered_count++] = load_now_ns() - commit->sent_ns;
    return commit->member;
}

/* Until the deadline, a member whose commit is answered sends another. */
static void await_answers(struct groups *groups, uint64_t deadline_ns) {
    while (groups->answered_count < groups->sent_count) {
        struct member *member = take_answer(groups, LOAD_TIMEOUT_MS);
        if (member == NULL) load_fail("commit: no answer");
        if (load_now_ns() < deadline_ns) send_commit(groups, member);
    }
}

static void commit_and_wait(struct groups *groups, uint64_t duration_ms) {
    uint64_t deadline_ns = load_now_ns() + duration_ms * LOAD_NS_PER_MS;
    for (uint32_t i = 0; i < groups->shape->consumer_count; i++) {
        send_commit(groups, &groups->members[i]);
    }
    await_answers(groups, deadline_ns);
}

static void commit_at_fixed_rate(struct groups *groups, uint64_t duration_ms) {
    const struct load_shape *shape = groups->shape;
    uint64_t count = duration_ms * shape->records_per_second / 1000;
    if (count == 0) load_fail("a run of %" PRIu64 " ms holds no commit", duration_ms);
    uint64_t start_ns = load_now_ns();
    for (uint64_t i = 0; i < count; i++) {
        uint64_t due_ns = start_ns + i * LOAD_NS_PER_S / shape->records_per_second;
        while (load_now_ns() < due_ns) take_answer(groups, 1);
        send_commit(groups, &groups->members[groups->turn++ % shape->consumer_count]);
    }
    await_answers(groups, 0);
}

static void *groups_open(const struct load_shape *shape) {
    client_create_topic(shape);
    struct groups *groups = MEM_NEW(struct groups);
    *groups = (struct groups){
        .shape = shape,
        .members = mem_alloc_array(shape->consumer_count, sizeof(struct member)),
        .latencies_ns = mem_alloc_array(LATENCY_COUNT_FIRST, sizeof(uint64_t)),
        .latency_count_max = LATENCY_COUNT_FIRST,
    };
    for (uint32_t i = 0; i < shape->consumer_count; i++) {
        groups->members[i] = open_member(shape, i);
    }
    uint64_t deadline_ns = load_now_ns() + LOAD_TIMEOUT_MS * LOAD_NS_PER_MS;
    for (uint32_t i = 0; i < shape->consumer_count; i++) {
        struct member *member = &groups->members[i];
        while (!has_joined(member)) {
            if (load_now_ns() > deadline_ns) load_fail("group %" PRIu32 " has not formed", i);
            load_sleep_until(load_now_ns() + JOIN_POLL_MS * LOAD_NS_PER_MS);
        }
        /* A thousand members' empty fetches would be a load of their own. */
        check_code(rd_kafka_pause_partitions(member->client, member->partitions), "pause");
    }
    groups->answers = rd_kafka_queue_new(groups->members[0].client);
    commit_and_wait(groups, 0);
    return groups;
}

static void groups_step(void *state, const char *verb, uint64_t duration_ms) {
    struct groups *groups = state;
    groups->sent_count = groups->answered_count = 0;
    uint64_t start_ns = load_now_ns();
    if (strcmp(verb, "run") == 0) {
        commit_and_wait(groups, duration_ms);
    } else if (strcmp(verb, "pace") == 0) {
        commit_at_fixed_rate(groups, duration_ms);
    } else {
        load_fail("the groups pattern has no step \"%s\"", verb);
    }
    double seconds = load_seconds_since(start_ns);
    struct latency latency = latency_summarise(groups->latencies_ns, groups->answered_count);
    printf("{\"seconds\": %.6f, \"commits\": %" PRIu64 ", \"p50_ms\": %.4f, \"p99_ms\": %.4f}\n",
           seconds, groups->answered_count, latency.p50_ms, latency.p99_ms);
}

static void check_offsets(const struct groups *groups, uint32_t number) {
    const struct member *member = &groups->members[number];
    rd_kafka_topic_partition_list_t *stored = member->partitions;
    for (int i = 0; i < stored->cnt; i++) stored->elems[i].offset = RD_KAFKA_OFFSET_INVALID;
    check_code(rd_kafka_committed(member->client, stored, LOAD_TIMEOUT_MS), "fetch offsets");
    for (int i = 0; i < stored->cnt; i++) {
        if (stored->elems[i].offset == member->offset) continue;
        load_fail("group %" PRIu32 " has offset %" PRId64 " for partition %d, not %" PRId64, number,
                  stored->elems[i].offset, i, member->offset);
    }
}

static void groups_close(void *state) {
    struct groups *groups = state;
    uint32_t count = groups->shape->consumer_count;
    for (uint32_t i = 0; i < count; i++) check_offsets(groups, i);
    rd_kafka_queue_destroy(groups->answers);
    for (uint32_t i = 0; i < count; i++) {
        rd_kafka_topic_partition_list_destroy(groups->members[i].partitions);
        rd_kafka_destroy(groups->members[i].client);
    }
    mem_free(groups->latencies_ns);
    mem_free(groups->members);
    mem_free(groups);
}

const struct load_pattern groups_pattern = {"groups", groups_open, groups_step, groups_close};
