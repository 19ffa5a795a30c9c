/* The requests about groups and their offsets. */
#pragma once

#include "api/request.h"
#include "api/services.h"

/* In find_coordinator.c. */
void handle_find_coordinator(const struct services *services, struct request *request);

/* In group_membership.c. */
void handle_join_group(const struct services *services, struct request *request);
void handle_sync_group(const struct services *services, struct request *request);
void handle_heartbeat(const struct services *services, struct request *request);
void handle_leave_group(const struct services *services, struct request *request);
void handle_consumer_group_heartbeat(const struct services *services, struct request *request);

/* In group_offsets.c. */
void handle_offset_commit(const struct services *services, struct request *request);
void handle_offset_fetch(const struct services *services, struct request *request);
void handle_offset_delete(const struct services *services, struct request *request);

/* In group_txn_offsets.c. */
void handle_txn_offset_commit(const struct services *services, struct request *request);

/* In group_admin.c. */
void handle_describe_groups(const struct services *services, struct request *request);
void handle_consumer_group_describe(const struct services *services, struct request *request);
void handle_list_groups(const struct services *services, struct request *request);
void handle_delete_groups(const struct services *services, struct request *request);
