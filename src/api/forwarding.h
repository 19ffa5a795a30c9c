/* Requests between the brokers of a cluster. Those that change the catalog go to the controller,
 * which serves them as if the client had sent them there. */
#pragma once

#include "api/dispatcher.h"

enum request_place {
    PLACE_HERE,
    PLACE_HERE_CONFIRMED, /* A broker that has been deposed could get the answer wrong. */
    PLACE_CONTROLLER,
};

enum request_place request_place_of(int key);

/* Ends the request. */
void forwarding_send(const struct services *services, struct request *request);

void forwarding_serve(struct dispatcher *dispatcher);
