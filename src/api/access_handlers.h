/* The requests that manage ACLs and quotas. */
#pragma once

#include "api/request.h"
#include "api/services.h"

/* Kafka's limit too. */
enum { ACCESS_CHANGE_COUNT_MAX = 10000 };

void handle_describe_acls(const struct services *services, struct request *request);
void handle_create_acls(const struct services *services, struct request *request);
void handle_delete_acls(const struct services *services, struct request *request);

void handle_describe_client_quotas(const struct services *services, struct request *request);
void handle_alter_client_quotas(const struct services *services, struct request *request);
