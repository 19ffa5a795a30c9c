/* The handlers of the table in routes.c, by file. See call.h. */
#pragma once

#include "admin/call.h"
#include "tier/requests.h"

/* status.c */
bool admin_get_metrics(struct admin_call *call);
bool admin_get_broker(struct admin_call *call);
bool admin_get_stats(struct admin_call *call);

/* cluster.c */
bool admin_get_cluster(struct admin_call *call);
bool admin_drain_broker(struct admin_call *call);
bool admin_undrain_broker(struct admin_call *call);
bool admin_upgrade_cluster(struct admin_call *call);

/* configs.c */
bool admin_get_broker_config(struct admin_call *call);
bool admin_get_topic_defaults(struct admin_call *call);
bool admin_get_topic_config(struct admin_call *call);
bool admin_alter_topic_config(struct admin_call *call);

/* topics.c */
bool admin_list_topics(struct admin_call *call);
bool admin_get_topic(struct admin_call *call);
bool admin_create_topic(struct admin_call *call);
bool admin_grow_topic(struct admin_call *call);
bool admin_trim_topic(struct admin_call *call);

/* partitions.c */
bool admin_list_partitions(struct admin_call *call);
bool admin_get_log(struct admin_call *call);

/* records.c and produce.c */
bool admin_get_records(struct admin_call *call);
bool admin_query_records(struct admin_call *call);
bool admin_look_up(struct admin_call *call);
bool admin_produce(struct admin_call *call);

/* groups.c and seek.c */
bool admin_list_groups(struct admin_call *call);
bool admin_get_group(struct admin_call *call);
bool admin_list_group_offsets(struct admin_call *call);
bool admin_delete_group(struct admin_call *call);
bool admin_seek_group(struct admin_call *call);

/* transactions.c */
bool admin_list_transactions(struct admin_call *call);
bool admin_get_transaction(struct admin_call *call);
bool admin_abort_transaction(struct admin_call *call);

/* snapshots.c */
bool admin_list_snapshots(struct admin_call *call);
bool admin_get_snapshot(struct admin_call *call);
bool admin_list_snapshot_topics(struct admin_call *call);
bool admin_list_deleted_topics(struct admin_call *call);

/* history.c */
bool admin_create_snapshot(struct admin_call *call);
bool admin_delete_snapshot(struct admin_call *call);
bool admin_fork_topic(struct admin_call *call);
bool admin_rewind_topic(struct admin_call *call);
bool admin_cut_topic(struct admin_call *call);
bool admin_delete_topic(struct admin_call *call);
bool admin_undelete_topic(struct admin_call *call);

/* restore_point.c */
struct point_status admin_point_status(const struct services *services);
bool admin_get_restore_point(struct admin_call *call);
bool admin_write_restore_point(struct admin_call *call);

/* users.c, acls.c and quotas.c */
bool admin_get_caller(struct admin_call *call);
bool admin_list_users(struct admin_call *call);
bool admin_put_user(struct admin_call *call);
bool admin_delete_user(struct admin_call *call);
bool admin_list_acls(struct admin_call *call);
bool admin_add_acls(struct admin_call *call);
bool admin_delete_acls(struct admin_call *call);
bool admin_list_quotas(struct admin_call *call);
bool admin_alter_quota(struct admin_call *call);
