/* The requests of idempotent and transactional producers, and of the tools that inspect them. */
#pragma once

#include "api/request.h"
#include "api/services.h"

void handle_init_producer_id(const struct services *services, struct request *request);
void handle_add_partitions_to_txn(const struct services *services, struct request *request);
void handle_add_offsets_to_txn(const struct services *services, struct request *request);
void handle_end_txn(const struct services *services, struct request *request);

void handle_write_txn_markers(const struct services *services, struct request *request);
void handle_describe_producers(const struct services *services, struct request *request);
void handle_describe_transactions(const struct services *services, struct request *request);
void handle_list_transactions(const struct services *services, struct request *request);
