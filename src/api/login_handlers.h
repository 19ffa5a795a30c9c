/* The requests that log a connection in, and those that manage the stored users. */
#pragma once

#include "api/request.h"
#include "api/services.h"

void handle_sasl_handshake(const struct services *services, struct request *request);
void handle_sasl_authenticate(const struct services *services, struct request *request);

void handle_describe_user_scram_credentials(const struct services *services,
                                            struct request *request);
void handle_alter_user_scram_credentials(const struct services *services, struct request *request);
