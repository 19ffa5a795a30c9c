#include "os/supervisor.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

/* The supervisor's queue can be full while a machine boots, so a send must be able to wait. */
enum { SEND_TIMEOUT_S = 5 };

bool supervisor_notify(const char *state, struct error *err) {
    const char *name = getenv("NOTIFY_SOCKET");
    if (name == NULL || name[0] == '\0') return true;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t name_bytes = strlen(name);
    if ((name[0] != '/' && name[0] != '@') || name_bytes >= sizeof address.sun_path) {
        return error_set(err, ERR_INVALID,
                         "NOTIFY_SOCKET must start with / or @, and have under %zu bytes",
                         sizeof address.sun_path);
    }
    memcpy(address.sun_path, name, name_bytes);
    if (name[0] == '@') address.sun_path[0] = '\0'; /* The abstract namespace. */
    socklen_t address_bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + name_bytes);

    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0) return error_set(err, ERR_IO, "open a socket: %s", strerror(errno));
    struct timeval timeout = {.tv_sec = SEND_TIMEOUT_S};
    bool is_sent = setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0 &&
                   sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
                          address_bytes) >= 0;
    int cause = errno;
    close(fd);
    return is_sent || error_set(err, ERR_IO, "send to NOTIFY_SOCKET %s: %s", name, strerror(cause));
}
