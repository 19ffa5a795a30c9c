/* The handlers of requests about topics, configs and the cluster. */
#pragma once

#include "api/request.h"
#include "api/services.h"

/* What every client may do while there are no ACLs, as a bit for each of Kafka's operations. */
enum {
    AUTHORIZED_ON_TOPIC = 0x0df8,
    AUTHORIZED_ON_CLUSTER = 0x1fa0,
};

/* Kafka's kinds of things that have configs. */
enum config_resource {
    RESOURCE_TOPIC = 2,
    RESOURCE_BROKER = 4,
    RESOURCE_BROKER_LOGGER = 8,
    RESOURCE_CLIENT_METRICS = 16,
    RESOURCE_GROUP = 32,
};

void handle_metadata(const struct services *services, struct request *request);
void handle_describe_topic_partitions(const struct services *services, struct request *request);

void handle_create_topics(const struct services *services, struct request *request);
void handle_delete_topics(const struct services *services, struct request *request);
void handle_create_partitions(const struct services *services, struct request *request);

void handle_describe_configs(const struct services *services, struct request *request);
void handle_list_config_resources(const struct services *services, struct request *request);
void handle_alter_configs(const struct services *services, struct request *request);
void handle_incremental_alter_configs(const struct services *services, struct request *request);

void handle_describe_cluster(const struct services *services, struct request *request);
void handle_describe_log_dirs(const struct services *services, struct request *request);
void handle_list_partition_reassignments(const struct services *services, struct request *request);

void handle_describe_acls(const struct services *services, struct request *request);
void handle_create_acls(const struct services *services, struct request *request);
void handle_delete_acls(const struct services *services, struct request *request);
