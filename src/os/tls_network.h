/* The network of os/network.h over TCP, in TLS 1.3 with the secret as its pre-shared key. It has
 * one thread, and one connection to each address that it calls. */
#pragma once

#include "os/host.h"
#include "os/network.h"

/* Listens at once. An empty host is every interface, and port 0 any free one. */
MUST_USE bool tls_network_open(struct host host, const char *listen_host, int port,
                               struct network **out, struct error *err);
