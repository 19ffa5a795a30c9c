/* Takes a client through its TLS handshake, and then makes it a connection.
 *
 * H1: It holds no memory of OpenSSL's before its whole first record has come. From then on it
 *     counts in the pool for logins, and gives way if it keeps others waiting for that.
 * H2: The computing is done on a bounded number of workers, never on a loop. */
#pragma once

#include "server/client.h"

/* Takes the client, which moves to its set's loop. Any thread may call. */
void handshake_start(const struct client *client);

/* On the set's loop. Closes its clients that are in a handshake, now or soon. */
void handshakes_abandon(struct client_set *set);
