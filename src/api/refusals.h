/* The replies to requests that are refused whole. Each ends the request. Those that share code with
 * a handler are beside it. */
#pragma once

#include "api/request.h"
#include "api/services.h"

typedef void refusal_function(const struct services *services, struct request *request,
                              enum kafka_error error);

struct bytes refusal_message(enum kafka_error error);

refusal_function refuse_describe_log_dirs, refuse_list_partition_reassignments,
    refuse_list_config_resources;
refusal_function refuse_describe_acls, refuse_create_acls, refuse_delete_acls;
refusal_function refuse_describe_client_quotas, refuse_alter_client_quotas;
refusal_function refuse_describe_user_scram_credentials, refuse_alter_user_scram_credentials;

refusal_function refuse_produce;
refusal_function refuse_init_producer_id, refuse_add_partitions_to_txn, refuse_add_offsets_to_txn,
    refuse_txn_offset_commit, refuse_end_txn, refuse_write_txn_markers;
