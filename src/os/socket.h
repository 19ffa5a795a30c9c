/* TCP sockets and their addresses. Every socket made here is non-blocking. */
#pragma once

#include "base/array.h"
#include "base/error.h"

#include <netinet/in.h>
#include <sys/socket.h>

struct socket_address {
    char host[INET6_ADDRSTRLEN]; /* An IPv4 client of an IPv6 socket has its IPv4 form. */
    int port;
};

/* Both leave `out` empty if the socket has failed. */
void socket_local_address(int fd, struct socket_address *out);
void socket_peer_address(int fd, struct socket_address *out);

/* Returns a client's socket and gives its address, or returns -1 and sets errno. */
int socket_accept(int listening_fd, struct socket_address *out);

/* The form that socket_address has of a numeric address. False if `text` is none. */
MUST_USE bool socket_parse_address(const char *text, struct socket_address *out);

/* HOST:PORT, with brackets around an IPv6 address. */
struct socket_text {
    char text[272];
};
const char *socket_format(const char *host, int port, struct socket_text *out);
#define SOCKET_TEXT(host, port) socket_format(host, port, &(struct socket_text){{0}})

/* True for the empty host, 0.0.0.0 and ::, which no client can connect to from elsewhere. */
bool socket_host_is_wildcard(const char *host);

/* One socket for each address of a host, all on one port. */
struct listening_sockets {
    ARRAY_FIELDS(int);
    int port;
};

/* An empty host is every interface, and port 0 any free one. Blocks while it resolves a name. Fails
 * with ERR_BUSY if the port is in use. */
MUST_USE bool listening_sockets_open(const char *host, int port, struct listening_sockets *out,
                                     struct error *err);
void listening_sockets_close(struct listening_sockets *sockets);
