#include "server/client.h"

#include "os/real_host.h"

#include <event2/event.h>

void client_report_drop(const struct client *client, enum client_drop kind, const char *reason) {
    client->set->drop_counts[kind]++;
    if (reason == NULL) return;
    logger_write(kind == DROP_IDLE ? LOGGER_DEBUG : LOGGER_WARN,
                 "closed the connection from %s: %s",
                 SOCKET_TEXT(client->address.host, client->address.port), reason);
}

struct event *client_watch(const struct client *client,
                           void (*on_socket)(int fd, short events, void *context), void *context) {
    struct event_base *base =
        real_host_event_base(&client_services(client)->host, client->set->loop);
    struct event *event = event_new(
        base, client->fd, EV_READ | EV_WRITE | EV_CLOSED | EV_ET | EV_PERSIST, on_socket, context);
    CHECK(event != NULL);
    if (event_add(event, NULL) == 0) return event;
    logger_warn("cannot watch a new connection: raise fs.epoll.max_user_watches");
    event_free(event);
    return NULL;
}

void client_release(const struct client *client) {
    address_limits_leave(client->set->limits, client->address.host);
    client->set->count--;
    client_set_report_if_drained(client->set);
}

void client_set_report_if_drained(struct client_set *set) {
    if (set->drained != NULL && set->count == 0) {
        executor_post(set->dispatcher->services->host.executor, TAKE(set->drained));
    }
}
