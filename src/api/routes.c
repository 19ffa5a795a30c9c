#include "api/routes.h"

#include "api/access_handlers.h"
#include "api/api_versions.h"
#include "api/group_handlers.h"
#include "api/login_handlers.h"
#include "api/records.h"
#include "api/refusals.h"
#include "api/route_needs.h"
#include "api/topic_handlers.h"
#include "api/transactions.h"
#include "wire/api_keys.h"

#define CLUSTER(operation) .cluster = {operation, the_cluster}
#define ALL_TOPICS .topic = {ACL_DESCRIBE, .override = cluster_need_suffices}
#define NEW_TOPICS .new_topic = {ACL_CREATE, .override = or_cluster_create}
#define CONFIGS(operation) .cluster = {operation}, .group = {operation}, .topic = {operation}

// clang-format off
static const struct route routes[] = {
    /* Connecting */
    {API_API_VERSIONS, 0, 5, PERMIT_ANYONE, handle_api_versions},
    {API_SASL_HANDSHAKE, 0, 1, PERMIT_ANYONE, handle_sasl_handshake},
    {API_SASL_AUTHENTICATE, 0, 2, PERMIT_ANYONE, handle_sasl_authenticate},

    /* Records */
    {API_PRODUCE, 3, 13, {.txn = {ACL_WRITE, txn_in_body}, .topic = {ACL_WRITE}},
     handle_produce, refuse_produce},
    {API_FETCH, 4, 18, {.topic = {ACL_READ, .override = replica_needs_cluster_action}},
     handle_fetch},
    {API_LIST_OFFSETS, 1, 11, {.topic = {ACL_DESCRIBE}}, handle_list_offsets},
    {API_OFFSET_FOR_LEADER_EPOCH, 2, 4, {.topic = {ACL_DESCRIBE, .override = or_cluster_action}},
     handle_offset_for_leader_epoch},
    {API_DELETE_RECORDS, 0, 2, {.topic = {ACL_DELETE}}, handle_delete_records},

    /* Topics, configs and the cluster */
    {API_METADATA, 0, 13, {.topic = {ACL_DESCRIBE}, NEW_TOPICS}, handle_metadata},
    {API_DESCRIBE_TOPIC_PARTITIONS, 0, 0, {.topic = {ACL_DESCRIBE}},
     handle_describe_topic_partitions},
    {API_CREATE_TOPICS, 0, 7, {NEW_TOPICS}, handle_create_topics},
    {API_DELETE_TOPICS, 0, 6, {.topic = {ACL_DELETE, .override = or_cluster_delete}},
     handle_delete_topics},
    {API_CREATE_PARTITIONS, 0, 3, {.topic = {ACL_ALTER}}, handle_create_partitions},
    {API_DESCRIBE_CONFIGS, 0, 4, {CONFIGS(ACL_DESCRIBE_CONFIGS)}, handle_describe_configs},
    {API_LIST_CONFIG_RESOURCES, 0, 1, {CLUSTER(ACL_DESCRIBE_CONFIGS), ALL_TOPICS},
     handle_list_config_resources, refuse_list_config_resources},
    {API_ALTER_CONFIGS, 0, 2, {CONFIGS(ACL_ALTER_CONFIGS)}, handle_alter_configs},
    {API_INCREMENTAL_ALTER_CONFIGS, 0, 1, {CONFIGS(ACL_ALTER_CONFIGS)},
     handle_incremental_alter_configs},
    {API_DESCRIBE_CLUSTER, 0, 2, PERMIT_ANYONE, handle_describe_cluster},
    {API_DESCRIBE_LOG_DIRS, 1, 5, {CLUSTER(ACL_DESCRIBE), ALL_TOPICS},
     handle_describe_log_dirs, refuse_describe_log_dirs},
    {API_LIST_PARTITION_REASSIGNMENTS, 0, 0, {CLUSTER(ACL_DESCRIBE)},
     handle_list_partition_reassignments, refuse_list_partition_reassignments},

    /* ACLs and quotas */
    {API_DESCRIBE_ACLS, 0, 3, {CLUSTER(ACL_DESCRIBE)}, handle_describe_acls, refuse_describe_acls},
    {API_CREATE_ACLS, 0, 3, {CLUSTER(ACL_ALTER)}, handle_create_acls, refuse_create_acls},
    {API_DELETE_ACLS, 0, 3, {CLUSTER(ACL_ALTER)}, handle_delete_acls, refuse_delete_acls},
    {API_DESCRIBE_CLIENT_QUOTAS, 0, 1, {CLUSTER(ACL_DESCRIBE_CONFIGS)},
     handle_describe_client_quotas, refuse_describe_client_quotas},
    {API_ALTER_CLIENT_QUOTAS, 0, 1, {CLUSTER(ACL_ALTER_CONFIGS)},
     handle_alter_client_quotas, refuse_alter_client_quotas},
    {API_DESCRIBE_USER_SCRAM_CREDENTIALS, 0, 0, {CLUSTER(ACL_DESCRIBE)},
     handle_describe_user_scram_credentials, refuse_describe_user_scram_credentials},
    {API_ALTER_USER_SCRAM_CREDENTIALS, 0, 0, {CLUSTER(ACL_ALTER)},
     handle_alter_user_scram_credentials, refuse_alter_user_scram_credentials},

    /* Groups and their offsets */
    {API_FIND_COORDINATOR, 0, 6, {.txn = {ACL_DESCRIBE}, .group = {ACL_DESCRIBE}},
     handle_find_coordinator},
    {API_JOIN_GROUP, 0, 9, {.group = {ACL_READ}}, handle_join_group},
    {API_SYNC_GROUP, 0, 5, {.group = {ACL_READ}}, handle_sync_group},
    {API_HEARTBEAT, 0, 4, {.group = {ACL_READ}}, handle_heartbeat},
    {API_LEAVE_GROUP, 0, 5, {.group = {ACL_READ}}, handle_leave_group},
    {API_OFFSET_COMMIT, 1, 10, {.group = {ACL_READ}, .topic = {ACL_READ}}, handle_offset_commit},
    {API_OFFSET_FETCH, 1, 10, {.group = {ACL_DESCRIBE}, .topic = {ACL_DESCRIBE}},
     handle_offset_fetch},
    {API_OFFSET_DELETE, 0, 0, {.group = {ACL_DELETE}, .topic = {ACL_READ}}, handle_offset_delete},
    {API_DESCRIBE_GROUPS, 0, 6, {.group = {ACL_DESCRIBE}}, handle_describe_groups},
    {API_LIST_GROUPS, 0, 5, {.group = {ACL_DESCRIBE, .override = or_cluster_describe}},
     handle_list_groups},
    {API_DELETE_GROUPS, 0, 3, {.group = {ACL_DELETE}}, handle_delete_groups},
    {API_CONSUMER_GROUP_HEARTBEAT, 0, 1, {.group = {ACL_READ}, .topic = {ACL_DESCRIBE}},
     handle_consumer_group_heartbeat},
    {API_CONSUMER_GROUP_DESCRIBE, 0, 1, {.group = {ACL_DESCRIBE}, .topic = {ACL_DESCRIBE}},
     handle_consumer_group_describe},

    /* Transactions */
    {API_INIT_PRODUCER_ID, 0, 5,
     {.cluster = {ACL_IDEMPOTENT_WRITE, cluster_if_no_txn, or_write_on_some_topic},
      .txn = {ACL_WRITE, txn_in_body}},
     handle_init_producer_id, refuse_init_producer_id},
    {API_ADD_PARTITIONS_TO_TXN, 0, 3, {.txn = {ACL_WRITE, txn_in_body}, .topic = {ACL_WRITE}},
     handle_add_partitions_to_txn, refuse_add_partitions_to_txn},
    {API_ADD_OFFSETS_TO_TXN, 0, 4,
     {.txn = {ACL_WRITE, txn_in_body}, .group = {ACL_READ, group_in_body}},
     handle_add_offsets_to_txn, refuse_add_offsets_to_txn},
    {API_TXN_OFFSET_COMMIT, 0, 6,
     {.txn = {ACL_WRITE, txn_in_body}, .group = {ACL_READ, group_in_body}, .topic = {ACL_READ}},
     handle_txn_offset_commit, refuse_txn_offset_commit},
    {API_END_TXN, 0, 5, {.txn = {ACL_WRITE, txn_in_body}}, handle_end_txn, refuse_end_txn},
    {API_WRITE_TXN_MARKERS, 1, 2, {.cluster = {ACL_ALTER, the_cluster, or_cluster_action}},
     handle_write_txn_markers, refuse_write_txn_markers},
    {API_DESCRIBE_PRODUCERS, 0, 0, {.topic = {ACL_READ}}, handle_describe_producers},
    {API_DESCRIBE_TRANSACTIONS, 0, 0, {.txn = {ACL_DESCRIBE}, .topic = {ACL_DESCRIBE}},
     handle_describe_transactions},
    {API_LIST_TRANSACTIONS, 0, 2, {.txn = {ACL_DESCRIBE}}, handle_list_transactions},
};
// clang-format on

struct routes routes_all(void) {
    return (struct routes){routes, COUNT_OF(routes)};
}

bool route_is_complete(const struct route *route) {
    const struct permission *permission = &route->permission;
    const struct need needs[] = {permission->cluster, permission->txn, permission->group,
                                 permission->topic, permission->new_topic};
    bool has_need = false;
    for (size_t i = 0; i < COUNT_OF(needs); i++) {
        if (needs[i].name_in != NULL && route->refuse == NULL) return false;
        has_need |= needs[i].operation != ACL_NO_OPERATION;
    }
    return has_need != permission->is_open;
}
