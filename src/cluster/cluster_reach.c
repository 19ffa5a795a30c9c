/* What the registry and history ask of a cluster, passed on to its parts. */
#include "cluster/cluster_parts.h"
#include "cluster/creations.h"

static struct cluster *cluster_of(struct reach *reach) {
    return CONTAINER_OF(reach, struct cluster, reach);
}

static bool copy(struct reach *reach, struct partition_list partitions, enum copy_mode mode,
                 struct drafts *out, struct error *err) {
    return lending_copy(&cluster_of(reach)->lending, partitions, mode, out, err);
}

static bool hold_txns(struct reach *reach, uint64_t *hold, struct error *err) {
    return holds_take(&cluster_of(reach)->holds, hold, err);
}

static bool resume_txns(struct reach *reach, uint64_t hold, struct error *err) {
    return holds_release(&cluster_of(reach)->holds, hold, err);
}

/* The calls that follow wait by themselves. */
static bool await_groups(struct reach *reach, struct error *err) {
    return true;
}

static bool save_offsets(struct reach *reach, struct snapshot *snapshot, struct error *err) {
    return coordinators_save_offsets(&cluster_of(reach)->coordinators, snapshot, err);
}

static bool restore_offsets(struct reach *reach, const struct offsets_restore *restore,
                            struct error *err) {
    return coordinators_restore_offsets(&cluster_of(reach)->coordinators, restore, err);
}

static bool gather(struct reach *reach, struct partition_list partitions, struct error *err) {
    return controller_gather(&cluster_of(reach)->controller, partitions, err);
}

static void scatter(struct reach *reach, struct partition_list partitions) {
    controller_scatter(&cluster_of(reach)->controller, partitions);
}

static bool keep(struct reach *reach, struct error *err) {
    return keeper_checkpoint(&cluster_of(reach)->keeper, err) ||
           error_wrap(err, "it is done, but not yet durable");
}

static void erase(struct reach *reach, struct tier_request *request) {
    archive_erase(&cluster_of(reach)->archive, request);
}

static void forward(struct topics_cluster *base, struct topic_changes *changes) {
    struct cluster *cluster = CONTAINER_OF(base, struct cluster, for_topics);
    creations_forward(&cluster->peers, cluster->modules.topics, changes);
}

static bool place(struct topics_cluster *base, struct partition *const *partitions, size_t count,
                  struct error *err) {
    struct cluster *cluster = CONTAINER_OF(base, struct cluster, for_topics);
    return keeper_place(&cluster->keeper,
                        (struct partition_list){(struct partition **)partitions, count}, err);
}

void cluster_init_reach(struct cluster *cluster) {
    static const struct reach_functions functions = {
        copy,   hold_txns, resume_txns, await_groups, save_offsets, restore_offsets,
        gather, scatter,   keep,        erase};
    cluster->reach.functions = &functions;
    cluster->for_topics = (struct topics_cluster){&cluster->catalog.catalog, forward, place};
}
