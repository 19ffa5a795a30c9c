#include "cluster/courier.h"

#include "os/wait.h"
#include "partition/partition.h"

enum { TRIP_MARKER_COUNT_MAX = 10000, RETRY_MS = 20, POLL_US = 1000 };

struct parcel {
    struct link link;
    uint64_t number;
    struct txn_partition partition; /* Owns its name. */
    struct marker marker;
    bool is_away; /* In a trip. This and the next are the job's. */
    int64_t due_ms;
};

struct waiter {
    struct link link;
    uint64_t number;
    struct task *task;
};

struct trip {
    struct link link;
    struct courier *courier;
    uint32_t session;
    bool has_begun;
    ARRAY(struct parcel *) parcels;
    ARRAY(struct peer_markers_marker) markers;
    struct peer_numbers reply;
    struct arena arena;
    struct peer_call call;
    struct task done;
    atomic_bool has_ended;
};

struct sender {
    uint32_t session;
    int64_t number;
};

static struct courier *self(struct txn_courier *base) {
    return CONTAINER_OF(base, struct courier, base);
}

static struct parcel *parcel_of(struct link *link) {
    return CONTAINER_OF(link, struct parcel, link);
}

static struct trip *trip_of(struct link *link) {
    return CONTAINER_OF(link, struct trip, link);
}

static void send_marker(struct txn_courier *base, struct txn_partition partition,
                        const struct marker *marker, uint64_t number) {
    struct courier *courier = self(base);
    struct parcel *parcel = MEM_NEW(struct parcel);
    *parcel = (struct parcel){{0}, number, {bytes_copy(partition.topic), partition.index}, *marker};
    LOCK_SCOPE(&courier->mutex);
    list_append(&courier->parcels, &parcel->link);
    job_request(&courier->job);
}

static void wake_waiters_locked(struct courier *courier) {
    bool is_empty = courier->parcels.count == 0 || courier->is_stopped;
    uint64_t end = is_empty ? UINT64_MAX : parcel_of(courier->parcels.first)->number;
    while (courier->waiters.count > 0) {
        struct waiter *waiter = CONTAINER_OF(courier->waiters.first, struct waiter, link);
        if (waiter->number >= end) break;
        list_pop(&courier->waiters);
        executor_post(courier->session->host.executor, waiter->task);
        mem_free(waiter);
    }
}

static void await_markers(struct txn_courier *base, uint64_t number, struct task *durable) {
    struct courier *courier = self(base);
    struct waiter *waiter = MEM_NEW(struct waiter);
    *waiter = (struct waiter){.number = number, .task = durable};
    LOCK_SCOPE(&courier->mutex);
    list_append(&courier->waiters, &waiter->link);
    wake_waiters_locked(courier);
}

static void remove_parcel(struct courier *courier, struct parcel *parcel) {
    LOCK_SCOPE(&courier->mutex);
    list_remove(&courier->parcels, &parcel->link);
    bytes_free(&parcel->partition.topic);
    mem_free(parcel);
    wake_waiters_locked(courier);
}

/* A log that knows a higher epoch, of the producer or the coordinator, has nothing open at this
 * one. */
static bool is_delivered(const struct trip *trip, size_t index) {
    if (trip->call.error.code != ERR_NONE || index >= trip->reply.values.count) return false;
    int64_t error = trip->reply.values.items[index];
    return error == KAFKA_NONE || error == KAFKA_INVALID_PRODUCER_EPOCH ||
           error == KAFKA_TRANSACTION_COORDINATOR_FENCED;
}

static void collect_trips(struct courier *courier) {
    LIST_EACH(link, &courier->trips) {
        struct trip *trip = trip_of(link);
        if (!trip->has_ended) continue;
        for (size_t i = 0; i < trip->parcels.count; i++) {
            struct parcel *parcel = trip->parcels.items[i];
            parcel->is_away = false;
            parcel->due_ms = clock_now_ms(courier->session->host.clock) + RETRY_MS;
            if (is_delivered(trip, i)) remove_parcel(courier, parcel);
        }
        list_remove(&courier->trips, link);
        ARRAY_DEINIT(&trip->parcels);
        ARRAY_DEINIT(&trip->markers);
        arena_deinit(&trip->arena);
        mem_free(trip);
    }
}

static struct trip *trip_to(struct courier *courier, uint32_t session) {
    LIST_EACH(link, &courier->trips) {
        if (trip_of(link)->session == session) return trip_of(link);
    }
    struct trip *trip = MEM_NEW(struct trip);
    *trip = (struct trip){.courier = courier, .session = session};
    list_append(&courier->trips, &trip->link);
    return trip;
}

/* False if only time can help it on. */
static bool load_parcel(struct courier *courier, struct parcel *parcel) {
    AUTO(topic) *topic = topics_find(courier->topics, parcel->partition.topic);
    struct partition *partition = topic_partition(topic, parcel->partition.index);
    if (partition == NULL) {
        remove_parcel(courier, parcel);
        return true;
    }
    uint64_t log_id = partition_log_id(partition);
    struct leader leader = layout_leader(&courier->session->layout, log_id);
    if (leader.node_id < 0 || parcel->due_ms > clock_now_ms(courier->session->host.clock)) {
        return false;
    }
    struct trip *trip = trip_to(courier, leader.owner.session);
    if (trip->has_begun || trip->parcels.count == TRIP_MARKER_COUNT_MAX) return true;
    const struct marker *marker = &parcel->marker;
    parcel->is_away = true;
    *ARRAY_PUSH(&trip->parcels) = parcel;
    *ARRAY_PUSH(&trip->markers) = (struct peer_markers_marker){
        parcel->partition.topic, parcel->partition.index,       (int64_t)log_id,
        leader.owner.epoch,      marker->kind == MARKER_COMMIT, marker->producer_id,
        marker->producer_epoch,  marker->coordinator_epoch,     marker->timestamp};
    return true;
}

static void end_trip(struct task *task) {
    struct trip *trip = CONTAINER_OF(task, struct trip, done);
    job_signal(&trip->courier->job, &trip->has_ended);
}

static void run(void *context) {
    struct courier *courier = context;
    collect_trips(courier);
    ARRAY(struct parcel *) waiting = {0};
    mutex_lock(&courier->mutex);
    LIST_EACH(link, &courier->parcels) {
        if (!parcel_of(link)->is_away) *ARRAY_PUSH(&waiting) = parcel_of(link);
    }
    mutex_unlock(&courier->mutex);
    bool must_retry = false;
    ARRAY_EACH(parcel, &waiting) must_retry |= !load_parcel(courier, *parcel);
    ARRAY_DEINIT(&waiting);
    LIST_EACH(link, &courier->trips) {
        struct trip *trip = trip_of(link);
        if (trip->has_begun) continue;
        trip->has_begun = true;
        trip->done = task_on(0, end_trip);
        struct peer_markers request = {++courier->trip_count,
                                       {trip->markers.items, trip->markers.count}};
        trip->call = (struct peer_call){PEER_MARK,    trip->session, &request,
                                        &trip->reply, &trip->arena,  &trip->done};
        peers_call(courier->peers, &trip->call);
    }
    if (must_retry) {
        job_request_at(&courier->job, clock_now_us(courier->session->host.clock) + RETRY_MS * 1000);
    }
}

/* A sender that is sealed is forgotten, and refused. */
static bool is_latest(struct courier *courier, uint32_t session, int64_t number) {
    AUTO(arena) arena = {0};
    ARRAY_EACH(sender, &courier->senders) {
        if (sender->session != session) continue;
        if (number <= sender->number) return false;
        sender->number = number;
        return true;
    }
    struct layout *layout = &courier->session->layout;
    for (size_t i = courier->senders.count; i-- > 0;) {
        if (layout_find_node(layout, courier->senders.items[i].session, &arena,
                             &(struct node){0})) {
            continue;
        }
        ARRAY_REMOVE(&courier->senders, i, 1);
    }
    if (!layout_find_node(layout, session, &arena, &(struct node){0})) return false;
    *ARRAY_PUSH(&courier->senders) = (struct sender){session, number};
    return true;
}

static enum kafka_error mark(struct courier *courier, const struct peer_markers_marker *sent) {
    AUTO(topic) *topic = topics_find(courier->topics, sent->topic);
    struct partition *partition = topic_partition(topic, sent->index);
    if (partition == NULL || partition_log_id(partition) != (uint64_t)sent->log_id ||
        partition_bounds(partition).leader_epoch != sent->leader_epoch) {
        return KAFKA_NOT_LEADER_OR_FOLLOWER;
    }
    struct marker marker = {sent->is_commit ? MARKER_COMMIT : MARKER_ABORT, sent->producer_id,
                            sent->producer_epoch, sent->coordinator_epoch, sent->timestamp};
    return txn_service_mark(courier->txns, (struct txn_partition){sent->topic, sent->index},
                            &marker);
}

static void serve_markers(struct peer_visit *visit) {
    struct courier *courier = visit->context;
    const struct peer_markers *request = visit->request;
    struct peer_numbers *reply = visit->reply;
    if (is_latest(courier, visit->sender, request->number)) {
        reply->values.items = ARENA_ARRAY(&visit->arena, int64_t, request->markers.count);
        ARRAY_EACH(sent, &request->markers) {
            reply->values.items[reply->values.count++] = mark(courier, sent);
        }
    }
    peer_visit_end_when_durable(visit, courier->store);
}

struct admission {
    struct txn_call call;
    struct task done;
    struct peer_visit *visit;
};

static void answer_admission(struct task *task) {
    struct admission *admission = CONTAINER_OF(task, struct admission, done);
    struct courier *courier = admission->visit->context;
    ((struct peer_numbers *)admission->visit->reply)->kind = admission->call.error;
    txns_release(txn_service_coordinator(courier->txns), &admission->call);
    peer_visit_end_when_confirmed(admission->visit);
}

static void serve_admission(struct peer_visit *visit) {
    struct courier *courier = visit->context;
    const struct peer_admission *request = visit->request;
    struct txn_partition *partitions =
        ARENA_ARRAY(&visit->arena, struct txn_partition, request->partitions.count);
    for (size_t i = 0; i < request->partitions.count; i++) {
        partitions[i] = (struct txn_partition){request->partitions.items[i].topic,
                                               request->partitions.items[i].index};
    }
    struct admission *admission = ARENA_NEW(&visit->arena, struct admission);
    *admission = (struct admission){
        .call = {request->id,
                 {request->is_addition ? TXN_EVENT_ADD : TXN_EVENT_VERIFY,
                  {request->producer_id, request->producer_epoch},
                  request->is_v2,
                  .partitions = {partitions, request->partitions.count}},
                 &admission->done},
        .done = task_on(0, answer_admission),
        .visit = visit,
    };
    if (txns_admit(txn_service_coordinator(courier->txns), &admission->call)) {
        answer_admission(&admission->done);
    }
}

struct question {
    struct executor *executor;
    struct txn_call *asked;
    struct peer_call call;
    struct peer_numbers reply;
    struct arena arena;
    struct task done;
};

static void take_answer(struct task *task) {
    AUTO_FREE struct question *question = CONTAINER_OF(task, struct question, done);
    bool has_failed = question->call.error.code != ERR_NONE;
    question->asked->error =
        has_failed ? KAFKA_NOT_COORDINATOR : (enum kafka_error)question->reply.kind;
    arena_deinit(&question->arena);
    executor_post(question->executor, question->asked->done);
}

static void ask(struct txn_courier *base, struct partition *state, struct txn_call *call) {
    struct courier *courier = self(base);
    struct session *session = courier->session;
    struct question *question = MEM_NEW(struct question);
    *question = (struct question){session->host.executor, call, .done = task_on(0, take_answer)};
    const struct txn_event *event = &call->event;
    struct peer_admission request = {
        call->id,
        event->kind == TXN_EVENT_ADD,
        event->is_v2,
        event->producer.id,
        event->producer.epoch,
        {peer_admission_partition_array(&question->arena, event->partitions.count)}};
    ARRAY_EACH(each, &event->partitions) {
        request.partitions.items[request.partitions.count++] =
            (struct peer_admission_partition){each->topic, each->index};
    }
    uint32_t owner = layout_leader(&session->layout, partition_log_id(state)).owner.session;
    question->call = (struct peer_call){
        PEER_ADMIT, owner, &request, &question->reply, &question->arena, &question->done};
    peers_call(courier->peers, &question->call);
}

void courier_init(struct courier *courier, struct peers *peers) {
    static const struct txn_courier_functions functions = {send_marker, await_markers, ask};
    *courier = (struct courier){{&functions}, peers->session, peers};
    mutex_init(&courier->mutex, RANK_BLOB);
    job_init_on_worker(&courier->job, peers->session->host, run, courier);
}

void courier_open(struct courier *courier, struct store *store, struct topics *topics,
                  struct txn_service *txns) {
    courier->store = store;
    courier->topics = topics;
    courier->txns = txns;
    peers_serve(courier->peers, PEER_MARK, serve_markers, courier);
    peers_serve(courier->peers, PEER_ADMIT, serve_admission, courier);
}

void courier_interrupt(struct courier *courier) {
    LOCK_SCOPE(&courier->mutex);
    courier->is_stopped = true;
    wake_waiters_locked(courier);
}

void courier_stop(struct courier *courier) {
    wait_for_stop(&courier->job);
    for (collect_trips(courier); courier->trips.count > 0; collect_trips(courier)) {
        clock_sleep_us(courier->session->host.clock, POLL_US);
    }
}

void courier_deinit(struct courier *courier) {
    while (courier->parcels.count > 0) remove_parcel(courier, parcel_of(courier->parcels.first));
    ARRAY_DEINIT(&courier->senders);
    job_deinit(&courier->job);
    mutex_deinit(&courier->mutex);
}
