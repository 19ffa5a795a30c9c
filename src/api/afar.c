#include "api/afar.h"

#include "cluster/cluster.h"
#include "group/coordinator.h"
#include "partition/topics.h"

/* The topics keep the partitions alive. */
struct chosen {
    struct topic_list topics;
    struct partition_list partitions;
};

static void chosen_cleanup(struct chosen *chosen) {
    ARRAY_DEINIT(&chosen->partitions);
    topic_list_cleanup(&chosen->topics);
}

static void add_partitions(struct chosen *chosen, const struct topic *topic) {
    for (int32_t i = 0; i < topic->partition_count; i++) {
        *ARRAY_PUSH(&chosen->partitions) = topic->partitions[i];
    }
}

static struct chosen choose(const struct services *services, const struct topic *topic) {
    struct chosen chosen = {0};
    if (topic != NULL) {
        add_partitions(&chosen, topic);
        return chosen;
    }
    chosen.topics = topics_list(services->topics);
    ARRAY_EACH(each, &chosen.topics) add_partitions(&chosen, *each);
    return chosen;
}

void afar_summarize(const struct services *services, const struct topic *topic) {
    if (services->cluster == NULL) return;
    AUTO(chosen) chosen = choose(services, topic);
    lending_summarize(&services->cluster->lending, chosen.partitions);
}

bool afar_mirror(const struct services *services, const struct topic *topic, struct error *err) {
    if (services->cluster == NULL) return true;
    AUTO(chosen) chosen = choose(services, topic);
    return lending_mirror(&services->cluster->lending, chosen.partitions, err);
}

/* The logs' ends are read after the offsets, so that no commit seems to be ahead of its log. */
static void finish(const struct services *services, struct group_lags *lags) {
    if (lags->count > 0) afar_summarize(services, NULL);
    group_lags_finish(lags, services->topics);
}

bool afar_measure_lags(const struct services *services, struct bytes id, struct group_lags *out,
                       struct error *err) {
    if (services->cluster == NULL) {
        groups_copy_offsets(services->groups, id, out);
    } else if (!coordinators_copy_offsets(&services->cluster->coordinators, id, out, err)) {
        return false;
    }
    finish(services, out);
    return true;
}

struct group_lags afar_measure_own_lags(const struct services *services) {
    struct group_lags lags = {0};
    groups_copy_offsets(services->groups, (struct bytes){0}, &lags);
    finish(services, &lags);
    return lags;
}
