#include "sim/workload/steering.h"

#include "cluster/cluster.h"
#include "group/shard.h"
#include "sim/etcd.h"
#include "txn/coordinator.h"

/* The log that a request is for, or one of them. Its topic is null if the controller is meant, and
 * empty if any broker will do. */
struct target {
    struct bytes topic;
    int32_t index;
};

static struct cluster *cluster_of(const struct machine *machine) {
    return broker_services(machine->broker)->cluster;
}

bool machine_is_fenced(const struct world *world, const struct machine *machine) {
    return machine->session != 0 &&
           !etcd_store_has(&world->etcd->store, SESSION_KEY(KEY_OPEN, machine->session));
}

bool machine_is_in_charge(const struct world *world, const struct machine *machine) {
    if (!world->plan.is_cluster) return true;
    return machine->access != ACCESS_NONE && cluster_is_controller(cluster_of(machine)) &&
           !machine_is_fenced(world, machine);
}

static bool lets_in(const struct machine *machine, const struct actor *actor) {
    return machine->access >= (actor->is_auditor ? ACCESS_AUDITOR : ACCESS_ALL) &&
           !machine->sim->has_crashed;
}

struct machine *steering_find_any(struct actor *actor) {
    struct world *world = actor->world;
    size_t first = world->plan.is_cluster ? prng_index(&actor->prng, world->machine_count) : 0;
    for (size_t i = 0; i < world->machine_count; i++) {
        struct machine *machine = &world->machines[(first + i) % world->machine_count];
        if (lets_in(machine, actor)) return machine;
    }
    return NULL;
}

struct machine *steering_find_controller(struct actor *actor) {
    struct world *world = actor->world;
    for (size_t i = 0; i < world->machine_count; i++) {
        struct machine *machine = &world->machines[i];
        if (lets_in(machine, actor) && machine_is_in_charge(world, machine)) return machine;
    }
    return NULL;
}

static struct target of_group(const struct actor *actor, struct bytes id) {
    return (struct target){
        BYTES_LITERAL(TOPIC_CONSUMER_OFFSETS),
        shard_index_of(id, actor->world->settings.offsets_topic_partition_count)};
}

static struct target of_transactor(const struct actor *actor, struct bytes id) {
    int32_t count = actor->world->settings.transaction_topic_partition_count;
    return (struct target){BYTES_LITERAL(TOPIC_TRANSACTION_STATE), txn_shard_of(id, count)};
}

#define ANY_OF(array) (&(array).items[prng_index(&actor->prng, (array).count)])
#define AS(type) ((const struct type *)request)

static struct target find_target(struct actor *actor, enum api_key key, const void *request) {
    switch (key) {
    case API_PRODUCE: {
        const struct produce_request_topic *topic = AS(produce_request)->topic_data.items;
        return (struct target){topic->name, ANY_OF(topic->partition_data)->index};
    }
    case API_FETCH: {
        if (AS(fetch_request)->topics.count == 0) return (struct target){BYTES_LITERAL("")};
        const struct fetch_request_topic *topic = ANY_OF(AS(fetch_request)->topics);
        return (struct target){topic->topic, topic->partitions.items->partition};
    }
    case API_LIST_OFFSETS: {
        const struct list_offsets_request_topic *topic = AS(list_offsets_request)->topics.items;
        return (struct target){topic->name, topic->partitions.items->partition_index};
    }
    case API_DELETE_RECORDS: {
        const struct delete_records_request_topic *topic = AS(delete_records_request)->topics.items;
        return (struct target){topic->name, topic->partitions.items->partition_index};
    }
    case API_JOIN_GROUP: return of_group(actor, AS(join_group_request)->group_id);
    case API_SYNC_GROUP: return of_group(actor, AS(sync_group_request)->group_id);
    case API_HEARTBEAT: return of_group(actor, AS(heartbeat_request)->group_id);
    case API_LEAVE_GROUP: return of_group(actor, AS(leave_group_request)->group_id);
    case API_CONSUMER_GROUP_HEARTBEAT:
        return of_group(actor, AS(consumer_group_heartbeat_request)->group_id);
    case API_OFFSET_COMMIT: return of_group(actor, AS(offset_commit_request)->group_id);
    case API_OFFSET_FETCH: return of_group(actor, AS(offset_fetch_request)->groups.items->group_id);
    case API_TXN_OFFSET_COMMIT: return of_group(actor, AS(txn_offset_commit_request)->group_id);
    case API_INIT_PRODUCER_ID:
        if (bytes_is_null(AS(init_producer_id_request)->transactional_id))
            return (struct target){BYTES_LITERAL("")};
        return of_transactor(actor, AS(init_producer_id_request)->transactional_id);
    case API_ADD_PARTITIONS_TO_TXN:
        return of_transactor(actor,
                             AS(add_partitions_to_txn_request)->v3_and_below_transactional_id);
    case API_ADD_OFFSETS_TO_TXN:
        return of_transactor(actor, AS(add_offsets_to_txn_request)->transactional_id);
    case API_END_TXN: return of_transactor(actor, AS(end_txn_request)->transactional_id);
    case API_FIND_COORDINATOR: return (struct target){BYTES_LITERAL("")};
    default: return (struct target){0};
    }
}

/* The informant itself if it knows of no better. */
static struct machine *ask(struct actor *actor, struct machine *informant, struct target target) {
    struct world *world = actor->world;
    AUTO(topic) *topic = topics_find(broker_services(informant->broker)->topics, target.topic);
    if (topic == NULL || target.index >= topic->partition_count) return informant;
    struct leader leader = layout_leader(&cluster_of(informant)->session.layout,
                                         partition_log_id(topic->partitions[target.index]));
    for (size_t i = 0; i < world->machine_count; i++) {
        struct machine *machine = &world->machines[i];
        if (machine->session == leader.owner.session && lets_in(machine, actor)) return machine;
    }
    return informant;
}

struct machine *steering_find_for(struct actor *actor, enum api_key key, const void *request) {
    struct target target = find_target(actor, key, request);
    if (bytes_is_null(target.topic)) return steering_find_controller(actor);
    struct machine *informant = actor->connection->machine;
    if (!lets_in(informant, actor) || actor_chance(actor, 30)) informant = steering_find_any(actor);
    return informant == NULL ? NULL : ask(actor, informant, target);
}
