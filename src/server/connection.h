/* Carries frames between a client's socket and its pipeline, and drops a client that stalls. It
 * stays on its set's loop. */
#pragma once

#include "server/client.h"

struct tls_stream;

/* Takes a client of a plain listener, which moves to its set's loop. Any thread may call. */
void connection_start(const struct client *client);

/* On the set's loop. Takes all three. `principal` is NULL unless a certificate has given one. */
void connection_open_secure(const struct client *client, struct tls_stream *stream,
                            char *principal);

/* On the set's loop. Stops reading, and gives the requests that were read a short time to be
 * answered. None may be opened afterwards. */
void connections_drain(struct client_set *set);
