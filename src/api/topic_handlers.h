/* The handlers of requests about topics, configs and the cluster. */
#pragma once

#include "api/request.h"
#include "api/services.h"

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

/* access_check for the resource that has a config. An unknown type passes, to be refused later. */
enum kafka_error config_check_access(const struct request *request, int8_t type, struct bytes name);
