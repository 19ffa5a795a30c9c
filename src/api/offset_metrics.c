#include "api/offset_metrics.h"

#include "api/afar.h"
#include "base/metrics.h"
#include "cluster/cluster.h"
#include "group/lag.h"
#include "partition/partition.h"
#include "partition/topics.h"

enum scope { EACH_TOPIC, EACH_PARTITION, EACH_GROUP, EACH_GROUP_TOPIC, EACH_GROUP_PARTITION };

enum quantity {
    PARTITION_COUNT,
    SIZE_BYTES,
    MEMBER_COUNT,
    LAG,
    COMMITTED_OFFSET,
    END_OFFSET,
    START_OFFSET,
    NODE_ID,
    ALWAYS_0,
    ALWAYS_1,
};

/* The most useful first. */
static const struct family {
    const char *name;
    enum scope scope;
    enum quantity quantity;
    const char *help;
} families[] = {
    {"kafka_consumergroup_lag_sum", EACH_GROUP_TOPIC, LAG, "A group's lag in all of a topic."},
    {"kafka_topic_partitions", EACH_TOPIC, PARTITION_COUNT, "The partitions of a topic."},
    {"varve_topic_size_bytes", EACH_TOPIC, SIZE_BYTES, "A topic's batches, wherever they are."},
    {"kafka_consumergroup_members", EACH_GROUP, MEMBER_COUNT, "The members of a group."},
    {"kafka_consumergroup_current_offset_sum", EACH_GROUP_TOPIC, COMMITTED_OFFSET,
     "The sum of a group's committed offsets in a topic."},
    {"kafka_consumergroup_lag", EACH_GROUP_PARTITION, LAG,
     "Offsets to the log's end from the committed one, or from the log's start if that is later."},
    {"kafka_topic_partition_current_offset", EACH_PARTITION, END_OFFSET, "The high watermark."},
    {"kafka_topic_partition_oldest_offset", EACH_PARTITION, START_OFFSET, "The log's start."},
    {"kafka_consumergroup_current_offset", EACH_GROUP_PARTITION, COMMITTED_OFFSET,
     "A group's committed offset."},
    {"kafka_topic_partition_leader", EACH_PARTITION, NODE_ID, "The id of the leader."},
    {"kafka_topic_partition_under_replicated_partition", EACH_PARTITION, ALWAYS_0,
     "1 if a replica is out of sync."},
    {"kafka_topic_partition_replicas", EACH_PARTITION, ALWAYS_1, "Replicas."},
    {"kafka_topic_partition_in_sync_replica", EACH_PARTITION, ALWAYS_1, "Replicas in sync."},
    {"kafka_topic_partition_leader_is_preferred", EACH_PARTITION, ALWAYS_1,
     "1 if the leader is the preferred one."},
};

struct survey {
    const struct services *services;
    struct topic_list topics;
    struct group_lags groups;
    struct writer *page;
    struct writer head; /* The name and the labels that a run of samples shares. */
};

static void survey_cleanup(struct survey *survey) {
    topic_list_cleanup(&survey->topics);
    group_lags_cleanup(&survey->groups);
    writer_deinit(&survey->head);
}

/* Each broker of a cluster tells only of what it leads, so that sums over all are right. */
static bool is_told(const struct survey *survey, struct partition *partition) {
    return survey->services->cluster == NULL || !partition_bounds(partition).is_away;
}

static void count_series(const struct survey *survey, size_t counts[EACH_GROUP_PARTITION + 1]) {
    counts[EACH_TOPIC] = survey->topics.count;
    ARRAY_EACH(topic, &survey->topics) {
        for (int32_t i = 0; i < (*topic)->partition_count; i++) {
            counts[EACH_PARTITION] += is_told(survey, (*topic)->partitions[i]);
        }
    }
    counts[EACH_GROUP] = survey->groups.count;
    ARRAY_EACH(group, &survey->groups) {
        counts[EACH_GROUP_TOPIC] += group->count;
        ARRAY_EACH(topic, group) counts[EACH_GROUP_PARTITION] += topic->count;
    }
}

static double partition_value(const struct survey *survey, struct partition *partition,
                              enum quantity quantity) {
    if (quantity == END_OFFSET) return (double)partition_bounds(partition).end;
    if (quantity == START_OFFSET) return (double)partition_bounds(partition).start;
    if (quantity == NODE_ID) return survey->services->settings->node_id;
    if (quantity != SIZE_BYTES) return quantity != ALWAYS_0;
    AUTO(view) view = partition_view(partition);
    return (double)view_size_bytes(&view);
}

static void write_topic(struct survey *survey, const struct family *family,
                        const struct topic *topic) {
    struct metric_labels labels = METRIC_LABEL("topic", topic->name);
    if (family->scope == EACH_TOPIC) {
        double sum = 0;
        for (int32_t i = 0; i < topic->partition_count; i++) {
            if (!is_told(survey, topic->partitions[i])) continue;
            sum += partition_value(survey, topic->partitions[i], family->quantity);
        }
        metrics_sample(survey->page, family->name, labels, sum);
        return;
    }
    struct bytes head = metrics_begin_series(&survey->head, family->name, labels, "partition");
    for (int32_t i = 0; i < topic->partition_count; i++) {
        if (!is_told(survey, topic->partitions[i])) continue;
        metrics_series_sample(survey->page, head, i,
                              partition_value(survey, topic->partitions[i], family->quantity));
    }
}

static double group_value(const struct partition_lag *partition, enum quantity quantity) {
    return (double)(quantity == LAG ? partition->lag : partition->committed_offset);
}

static void write_group_topic(struct survey *survey, const struct family *family,
                              struct metric_labels labels, const struct topic_lag *topic) {
    if (family->scope == EACH_GROUP_TOPIC) {
        double sum = 0;
        ARRAY_EACH(each, topic) sum += group_value(each, family->quantity);
        metrics_sample(survey->page, family->name, labels, sum);
        return;
    }
    struct bytes head = metrics_begin_series(&survey->head, family->name, labels, "partition");
    ARRAY_EACH(each, topic) {
        metrics_series_sample(survey->page, head, each->partition,
                              group_value(each, family->quantity));
    }
}

static void write_group(struct survey *survey, const struct family *family,
                        const struct group_lag *group) {
    struct metric_label labels[] = {{"consumergroup", group->id}, {"topic"}};
    if (family->scope == EACH_GROUP) {
        metrics_sample(survey->page, family->name, (struct metric_labels){labels, 1},
                       (double)group->member_count);
        return;
    }
    ARRAY_EACH(topic, group) {
        labels[1].value = topic->name;
        write_group_topic(survey, family, (struct metric_labels){labels, 2}, topic);
    }
}

/* promtool objects to a gauge whose name ends as a histogram's sum does. */
static void describe(struct writer *page, const struct family *family) {
    if (family->scope != EACH_GROUP_TOPIC) {
        metrics_describe(page, family->name, METRIC_GAUGE, family->help);
        return;
    }
    writer_format(page, "# HELP %s %s\n# TYPE %s untyped\n", family->name, family->help,
                  family->name);
}

static int count_brokers(const struct services *services) {
    if (services->cluster == NULL) return 1;
    AUTO(arena) arena = {0};
    struct nodes nodes = layout_nodes(&services->cluster->session.layout, &arena);
    int count = 0;
    ARRAY_EACH(node, &nodes) count += node->standing != STANDING_SEALED;
    return count;
}

void offset_metrics_write(const struct services *services, struct writer *page) {
    AUTO(survey) survey = {
        .services = services,
        .topics = topics_list(services->topics),
        .groups = afar_measure_own_lags(services),
        .page = page,
    };
    size_t counts[EACH_GROUP_PARTITION + 1] = {0};
    count_series(&survey, counts);
    size_t room = (size_t)services->settings->metrics_series_count_max;
    size_t omitted_count = 0;
    for (const struct family *family = families; family < families + COUNT_OF(families); family++) {
        if (counts[family->scope] > room) {
            omitted_count += counts[family->scope];
            continue;
        }
        room -= counts[family->scope];
        describe(page, family);
        if (family->scope == EACH_TOPIC || family->scope == EACH_PARTITION) {
            ARRAY_EACH(topic, &survey.topics) write_topic(&survey, family, *topic);
        } else {
            ARRAY_EACH(group, &survey.groups) write_group(&survey, family, group);
        }
    }
    metrics_gauge(page, "kafka_brokers", "Brokers in the cluster.", count_brokers(services));
    metrics_gauge(page, "varve_metrics_omitted_series", "Series left out for metrics.max.series.",
                  (double)omitted_count);
}
