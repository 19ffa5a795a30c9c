#include "os/name_lookup.h"

#include "base/mem.h"
#include "base/refcount.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct name_lookup {
    struct refcount refs; /* The owner's and the thread's. */
    char *host;
    char service[16];
    int fd;

    atomic_bool has_ended; /* The fields below are the thread's until then. */
    int status;
    struct addrinfo *found;
};

static void destroy(struct name_lookup *lookup) {
    if (lookup->found != NULL) freeaddrinfo(lookup->found);
    close(lookup->fd);
    mem_free(lookup->host);
    mem_free(lookup);
}

void name_lookup_release(struct name_lookup *lookup) {
    if (lookup != NULL && refcount_drop(&lookup->refs)) destroy(lookup);
}

static void *resolve(void *context) {
    struct name_lookup *lookup = context;
    pthread_setname_np(pthread_self(), "lookup");
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    lookup->status = getaddrinfo(lookup->host, lookup->service, &hints, &lookup->found);
    lookup->has_ended = true;
    CHECK(eventfd_write(lookup->fd, 1) == 0);
    name_lookup_release(lookup);
    return NULL;
}

bool name_lookup_start(const char *host, int port, struct name_lookup **out, struct error *err) {
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0) return error_errno(err, errno, "create an eventfd");
    struct name_lookup *lookup = MEM_NEW(struct name_lookup);
    *lookup = (struct name_lookup){.host = mem_strdup(host), .fd = fd};
    refcount_init(&lookup->refs);
    refcount_add(&lookup->refs);
    (void)snprintf(lookup->service, sizeof lookup->service, "%d", port);
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, resolve, lookup);
    if (failure != 0) {
        destroy(lookup);
        return error_errno(err, failure, "start a thread");
    }
    CHECK(pthread_detach(thread) == 0);
    *out = lookup;
    return true;
}

int name_lookup_fd(const struct name_lookup *lookup) {
    return lookup->fd;
}

bool name_lookup_has_ended(const struct name_lookup *lookup) {
    return lookup->has_ended;
}

bool name_lookup_pick(const struct name_lookup *lookup, uint64_t choice,
                      const struct addrinfo **out, struct error *err) {
    CHECK(lookup->has_ended);
    if (lookup->status != 0) {
        return error_set(err, ERR_UNAVAILABLE, "%s", gai_strerror(lookup->status));
    }
    const struct addrinfo *picked = lookup->found;
    uint64_t count = 1;
    for (const struct addrinfo *each = picked->ai_next; each != NULL; each = each->ai_next) count++;
    for (choice %= count; choice > 0 && picked->ai_next != NULL; choice--) picked = picked->ai_next;
    *out = picked;
    return true;
}
