#include "os/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { BACKLOG_MAX = 65535 }; /* The kernel lowers it to net.core.somaxconn. */

union any_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static void describe(const union any_address *address, struct socket_address *out) {
    *out = (struct socket_address){0};
    if (address->any.sa_family == AF_INET) {
        inet_ntop(AF_INET, &address->v4.sin_addr, out->host, sizeof out->host);
        out->port = ntohs(address->v4.sin_port);
    } else if (address->any.sa_family == AF_INET6) {
        const struct in6_addr *ip = &address->v6.sin6_addr;
        bool is_v4 = IN6_IS_ADDR_V4MAPPED(ip);
        inet_ntop(is_v4 ? AF_INET : AF_INET6, &ip->s6_addr[is_v4 ? 12 : 0], out->host,
                  sizeof out->host);
        out->port = ntohs(address->v6.sin6_port);
    }
}

void socket_local_address(int fd, struct socket_address *out) {
    union any_address address = {.v6 = {0}};
    getsockname(fd, &address.any, &(socklen_t){sizeof address});
    describe(&address, out);
}

void socket_peer_address(int fd, struct socket_address *out) {
    union any_address address = {.v6 = {0}};
    getpeername(fd, &address.any, &(socklen_t){sizeof address});
    describe(&address, out);
}

int socket_accept(int listening_fd, struct socket_address *out) {
    union any_address address = {.v6 = {0}};
    int fd = accept4(listening_fd, &address.any, &(socklen_t){sizeof address},
                     SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) describe(&address, out);
    return fd;
}

bool socket_parse_address(const char *text, struct socket_address *out) {
    union any_address address = {.v6 = {0}};
    bool is_v6 = strchr(text, ':') != NULL;
    address.any.sa_family = is_v6 ? AF_INET6 : AF_INET;
    void *ip = is_v6 ? (void *)&address.v6.sin6_addr : (void *)&address.v4.sin_addr;
    if (inet_pton(address.any.sa_family, text, ip) != 1) return false;
    describe(&address, out);
    return true;
}

const char *socket_format(const char *host, int port, struct socket_text *out) {
    bool is_v6 = strchr(host, ':') != NULL;
    snprintf(out->text, sizeof out->text, "%s%s%s:%d", is_v6 ? "[" : "", host, is_v6 ? "]" : "",
             port);
    return out->text;
}

bool socket_host_is_wildcard(const char *host) {
    struct in6_addr ip;
    if (inet_pton(AF_INET6, host, &ip) == 1) return IN6_IS_ADDR_UNSPECIFIED(&ip);
    return host[0] == 0 || strcmp(host, "0.0.0.0") == 0;
}

static bool set_option(int fd, int level, int name, int value) {
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* Returns 0 or an errno. `first` is the first address of the host. */
static int listen_at(const struct addrinfo *info, const struct addrinfo *first,
                     struct listening_sockets *sockets) {
    union any_address address = {.v6 = {0}};
    memcpy(&address, info->ai_addr, MIN(info->ai_addrlen, sizeof address));
    bool is_v6 = info->ai_family == AF_INET6;
    *(is_v6 ? &address.v6.sin6_port : &address.v4.sin_port) = htons((uint16_t)sockets->port);

    int fd = socket(info->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return errno;
    /* Accepted sockets inherit these options. A lone [::] takes IPv4 too, as it does in Kafka. */
    if (!set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
        !set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) ||
        !set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) ||
        (is_v6 && !set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, first->ai_next != NULL)) ||
        bind(fd, &address.any, info->ai_addrlen) != 0 || listen(fd, BACKLOG_MAX) != 0) {
        int number = errno;
        close(fd);
        return number;
    }
    struct socket_address bound;
    socket_local_address(fd, &bound);
    sockets->port = bound.port;
    *ARRAY_PUSH(sockets) = fd;
    return 0;
}

static bool is_repeated(const struct addrinfo *info, const struct addrinfo *first) {
    for (; first != info; first = first->ai_next) {
        if (first->ai_addrlen != info->ai_addrlen) continue;
        if (memcmp(first->ai_addr, info->ai_addr, info->ai_addrlen) == 0) return true;
    }
    return false;
}

/* A name such as localhost often has an IPv6 address on a machine without IPv6. */
static bool is_absent_address(int number) {
    return number == EADDRNOTAVAIL || number == EAFNOSUPPORT;
}

bool listening_sockets_open(const char *host, int port, struct listening_sockets *out,
                            struct error *err) {
    struct addrinfo hints = {.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int status = getaddrinfo(host[0] == 0 ? NULL : host, "0", &hints, &found);
    if (status != 0) {
        return error_set(err, ERR_INVALID, "cannot resolve %s: %s", host, gai_strerror(status));
    }
    struct listening_sockets sockets = {.port = port};
    int number = 0;
    for (struct addrinfo *info = found; info != NULL; info = info->ai_next) {
        if (is_repeated(info, found)) continue;
        number = listen_at(info, found, &sockets);
        if (number != 0 && !is_absent_address(number)) break;
    }
    freeaddrinfo(found);
    if (number == 0 || (sockets.count > 0 && is_absent_address(number))) {
        *out = sockets;
        return true;
    }
    listening_sockets_close(&sockets);
    const char *address = SOCKET_TEXT(host, port);
    if (number == EADDRINUSE) {
        return error_set(err, ERR_BUSY, "cannot listen on %s: the port is already in use", address);
    }
    if (is_absent_address(number)) {
        return error_set(err, ERR_INVALID, "cannot listen on %s: this machine has no such address",
                         address);
    }
    return error_errno(err, number, "cannot listen on %s", address);
}

void listening_sockets_close(struct listening_sockets *sockets) {
    ARRAY_EACH(fd, sockets) close(*fd);
    ARRAY_DEINIT(sockets);
}
