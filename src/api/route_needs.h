/* The parts of the request table's needs that look into a request. See `struct need`. */
#pragma once

#include "api/routes.h"

typedef struct bytes name_function(const struct request *request);
typedef enum override override_function(const struct request *request);

name_function the_cluster;
name_function cluster_if_no_txn; /* Of InitProducerId. */
name_function txn_in_body;       /* Null for a request that is not transactional. */
name_function group_in_body;

override_function or_cluster_create, or_cluster_delete, or_cluster_describe, or_cluster_action;
override_function or_write_on_some_topic;
override_function replica_needs_cluster_action; /* And then nothing else. */
override_function cluster_need_suffices;
