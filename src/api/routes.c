#include "api/routes.h"

#include "api/api_versions.h"
#include "api/group_handlers.h"
#include "api/records.h"
#include "api/topic_handlers.h"
#include "api/transactions.h"
#include "wire/api_keys.h"

static const struct route routes[] = {
    /* Connecting */
    {API_API_VERSIONS, 0, 5, PERMIT_ANYONE, handle_api_versions},

    /* Records */
    {API_PRODUCE, 3, 13, PERMIT_TOPIC_WRITE, handle_produce},
    {API_FETCH, 4, 18, PERMIT_TOPIC_READ, handle_fetch},
    {API_LIST_OFFSETS, 1, 11, PERMIT_TOPIC_DESCRIBE, handle_list_offsets},
    {API_OFFSET_FOR_LEADER_EPOCH, 2, 4, PERMIT_TOPIC_DESCRIBE, handle_offset_for_leader_epoch},
    {API_DELETE_RECORDS, 0, 2, PERMIT_TOPIC_DELETE, handle_delete_records},

    /* Topics, configs and the cluster */
    {API_METADATA, 0, 13, PERMIT_TOPIC_DESCRIBE, handle_metadata},
    {API_DESCRIBE_TOPIC_PARTITIONS, 0, 0, PERMIT_TOPIC_DESCRIBE, handle_describe_topic_partitions},
    {API_CREATE_TOPICS, 0, 7, PERMIT_TOPIC_CREATE, handle_create_topics},
    {API_DELETE_TOPICS, 0, 6, PERMIT_TOPIC_DELETE, handle_delete_topics},
    {API_CREATE_PARTITIONS, 0, 3, PERMIT_TOPIC_ALTER, handle_create_partitions},
    {API_DESCRIBE_CONFIGS, 0, 4, PERMIT_CONFIG_DESCRIBE, handle_describe_configs},
    {API_LIST_CONFIG_RESOURCES, 0, 1, PERMIT_CONFIG_DESCRIBE, handle_list_config_resources},
    {API_ALTER_CONFIGS, 0, 2, PERMIT_CONFIG_ALTER, handle_alter_configs},
    {API_INCREMENTAL_ALTER_CONFIGS, 0, 1, PERMIT_CONFIG_ALTER, handle_incremental_alter_configs},
    {API_DESCRIBE_CLUSTER, 0, 2, PERMIT_ANYONE, handle_describe_cluster},
    {API_DESCRIBE_LOG_DIRS, 1, 5, PERMIT_CLUSTER_DESCRIBE, handle_describe_log_dirs},
    {API_LIST_PARTITION_REASSIGNMENTS, 0, 0, PERMIT_CLUSTER_DESCRIBE,
     handle_list_partition_reassignments},
    {API_DESCRIBE_ACLS, 0, 3, PERMIT_CLUSTER_DESCRIBE, handle_describe_acls},
    {API_CREATE_ACLS, 0, 3, PERMIT_CLUSTER_ALTER, handle_create_acls},
    {API_DELETE_ACLS, 0, 3, PERMIT_CLUSTER_ALTER, handle_delete_acls},

    /* Groups and their offsets */
    {API_FIND_COORDINATOR, 0, 6, PERMIT_GROUP_DESCRIBE, handle_find_coordinator},
    {API_JOIN_GROUP, 0, 9, PERMIT_GROUP_READ, handle_join_group},
    {API_SYNC_GROUP, 0, 5, PERMIT_GROUP_READ, handle_sync_group},
    {API_HEARTBEAT, 0, 4, PERMIT_GROUP_READ, handle_heartbeat},
    {API_LEAVE_GROUP, 0, 5, PERMIT_GROUP_READ, handle_leave_group},
    {API_OFFSET_COMMIT, 1, 10, PERMIT_GROUP_READ, handle_offset_commit},
    {API_OFFSET_FETCH, 1, 10, PERMIT_GROUP_DESCRIBE, handle_offset_fetch},
    {API_OFFSET_DELETE, 0, 0, PERMIT_GROUP_DELETE, handle_offset_delete},
    {API_DESCRIBE_GROUPS, 0, 6, PERMIT_GROUP_DESCRIBE, handle_describe_groups},
    {API_LIST_GROUPS, 0, 5, PERMIT_GROUP_DESCRIBE, handle_list_groups},
    {API_DELETE_GROUPS, 0, 3, PERMIT_GROUP_DELETE, handle_delete_groups},
    {API_CONSUMER_GROUP_HEARTBEAT, 0, 1, PERMIT_GROUP_READ, handle_consumer_group_heartbeat},
    {API_CONSUMER_GROUP_DESCRIBE, 0, 1, PERMIT_GROUP_DESCRIBE, handle_consumer_group_describe},

    /* Transactions */
    {API_INIT_PRODUCER_ID, 0, 5, PERMIT_TRANSACTION_WRITE, handle_init_producer_id},
    {API_ADD_PARTITIONS_TO_TXN, 0, 3, PERMIT_TRANSACTION_WRITE, handle_add_partitions_to_txn},
    {API_ADD_OFFSETS_TO_TXN, 0, 4, PERMIT_TRANSACTION_WRITE, handle_add_offsets_to_txn},
    {API_TXN_OFFSET_COMMIT, 0, 6, PERMIT_TRANSACTION_WRITE, handle_txn_offset_commit},
    {API_END_TXN, 0, 5, PERMIT_TRANSACTION_WRITE, handle_end_txn},
    {API_WRITE_TXN_MARKERS, 1, 2, PERMIT_CLUSTER_ALTER, handle_write_txn_markers},
    {API_DESCRIBE_PRODUCERS, 0, 0, PERMIT_TOPIC_READ, handle_describe_producers},
    {API_DESCRIBE_TRANSACTIONS, 0, 0, PERMIT_TRANSACTION_DESCRIBE, handle_describe_transactions},
    {API_LIST_TRANSACTIONS, 0, 2, PERMIT_TRANSACTION_DESCRIBE, handle_list_transactions},
};

struct routes routes_all(void) {
    return (struct routes){routes, COUNT_OF(routes)};
}
