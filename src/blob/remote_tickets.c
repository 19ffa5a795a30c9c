/* Whose turn it is in the cache. A ticket holds chunks while it waits for more, which could end in
 * a deadlock. So the oldest one that waits may take the memory of those that wait behind it. */
#include "blob/remote_internal.h"

enum {
    CLIENT_TICKET_COUNT_MAX = 256,
    ORPHAN_COUNT_MAX = 4096,
    ORPHAN_SERVED_MS = 100, /* Then it starts no download, but keeps its place in the queue. */
    IDLE_KEPT_MS = 1000,    /* After its last chunk has come, or its client has left. */
};

static struct remote_ticket *ticket_of(struct link *link) {
    return CONTAINER_OF(link, struct remote_ticket, link);
}

static size_t bytes_in_state(const struct remote_ticket *ticket, enum chunk_state state) {
    size_t size = 0;
    ARRAY_EACH(chunk, &ticket->chunks) {
        if ((*chunk)->state == state) size += chunk_weight_bytes(*chunk);
    }
    return size;
}

struct remote_ticket *tickets_take_locked(struct remote *remote, struct remote_client *client,
                                          struct ticket_id id) {
    LIST_EACH(link, &client->tickets) {
        struct remote_ticket *own = CONTAINER_OF(link, struct remote_ticket, client_link);
        /* One that is in use belongs to another reader, of a partition that is named twice. */
        if (!own->is_used && own->id.blob_id == id.blob_id && own->id.place == id.place) return own;
    }
    if (client->tickets.count == CLIENT_TICKET_COUNT_MAX) return NULL;
    struct remote_ticket *ticket = NULL;
    MAP_FIND(remote->orphans, &id, ticket);
    if (ticket != NULL) {
        HASH_DEL(remote->orphans, ticket);
    } else {
        ticket = MEM_NEW(struct remote_ticket);
        ticket->id = id;
        list_append(&remote->tickets, &ticket->link);
    }
    ticket->client = client;
    ticket->idle_since_ms = clock_now_ms(remote->options.host.clock);
    list_append(&client->tickets, &ticket->client_link);
    return ticket;
}

void tickets_hold_locked(struct remote *remote, struct remote_ticket *ticket,
                         struct remote_chunk *chunk) {
    ARRAY_EACH(held, &ticket->chunks) {
        if (*held == chunk) return;
    }
    *(chunk->state == CHUNK_READY ? &remote->hit_count : &remote->miss_count) += 1;
    *ARRAY_PUSH(&ticket->chunks) = chunk;
    chunks_hold_locked(remote, chunk);
}

static void release_chunks(struct remote *remote, struct remote_ticket *ticket) {
    ARRAY_EACH(chunk, &ticket->chunks) chunks_release_locked(remote, *chunk);
    ARRAY_DEINIT(&ticket->chunks);
}

void tickets_end_locked(struct remote *remote, struct remote_ticket *ticket) {
    if (ticket->client != NULL) {
        list_remove(&ticket->client->tickets, &ticket->client_link);
    } else {
        HASH_DEL(remote->orphans, ticket);
    }
    list_remove(&remote->tickets, &ticket->link);
    release_chunks(remote, ticket);
    mem_free(ticket->failure);
    mem_free(ticket);
}

static void renew_orphan(struct remote *remote, struct remote_ticket *ticket) {
    ticket->idle_since_ms = clock_now_ms(remote->options.host.clock);
    remote_wake_by_locked(remote, ticket->idle_since_ms + ORPHAN_SERVED_MS);
}

void tickets_orphan_locked(struct remote *remote, struct remote_ticket *ticket) {
    struct remote_ticket *twin = NULL;
    MAP_FIND(remote->orphans, &ticket->id, twin);
    if (twin != NULL || HASH_COUNT(remote->orphans) == ORPHAN_COUNT_MAX) {
        tickets_end_locked(remote, ticket);
        return;
    }
    list_remove(&TAKE(ticket->client)->tickets, &ticket->client_link);
    ticket->is_used = false;
    MAP_ADD(remote->orphans, id, ticket);
    renew_orphan(remote, ticket);
}

static void wake(struct remote *remote, struct remote_ticket *ticket) {
    if (!TAKE(ticket->is_pending)) return;
    if (ticket->client != NULL) {
        ticket->idle_since_ms = clock_now_ms(remote->options.host.clock);
        ticket->client->wake(ticket->client);
    } else {
        renew_orphan(remote, ticket);
    }
}

void tickets_wake_locked(struct remote *remote) {
    LIST_EACH(link, &remote->tickets) {
        struct remote_ticket *ticket = ticket_of(link);
        if (ticket->is_pending && bytes_in_state(ticket, CHUNK_WANTED) == 0 &&
            bytes_in_state(ticket, CHUNK_LOADING) == 0) {
            wake(remote, ticket);
        }
    }
}

void tickets_fail_locked(struct remote *remote, const struct remote_chunk *chunk,
                         const struct error *err) {
    LIST_EACH(link, &remote->tickets) {
        struct remote_ticket *ticket = ticket_of(link);
        bool is_hit = chunk == NULL;
        ARRAY_EACH(held, &ticket->chunks) is_hit |= *held == chunk;
        if (!is_hit || ticket->failure != NULL) continue;
        ticket->failure = MEM_NEW(struct error);
        *ticket->failure = *err;
        release_chunks(remote, ticket);
        wake(remote, ticket);
    }
}

static bool can_spare(const struct remote *remote, const struct remote_chunk *chunk) {
    return chunk->needed_in != remote->survey_count && chunk->copy_count == 0;
}

/* How much memory only tickets that wait, other than `first`, hold. */
static size_t survey(struct remote *remote, const struct remote_ticket *first) {
    remote->survey_count++;
    LIST_EACH(link, &remote->tickets) {
        struct remote_ticket *ticket = ticket_of(link);
        if (ticket != first && bytes_in_state(ticket, CHUNK_WANTED) > 0) continue;
        ARRAY_EACH(chunk, &ticket->chunks) (*chunk)->needed_in = remote->survey_count;
    }
    size_t size = 0;
    LIST_EACH(link, &remote->held) {
        struct remote_chunk *chunk = CONTAINER_OF(link, struct remote_chunk, link);
        if (can_spare(remote, chunk)) size += chunk_weight_bytes(chunk);
    }
    return size;
}

static bool make_room(struct remote *remote, const struct remote_ticket *ticket, size_t size) {
    size_t limit = remote->options.cache_bytes;
    size_t busy_bytes = remote->used_bytes - remote->idle_bytes;
    if (busy_bytes + size <= limit) {
        chunks_make_room_locked(remote, size);
        return true;
    }
    busy_bytes -= survey(remote, ticket);
    size_t own_bytes = bytes_in_state(ticket, CHUNK_READY) + bytes_in_state(ticket, CHUNK_LOADING);
    if (busy_bytes + size > limit && busy_bytes > own_bytes) return false;
    chunks_make_room_locked(remote, size);
    LIST_EACH(link, &remote->held) {
        struct remote_chunk *chunk = CONTAINER_OF(link, struct remote_chunk, link);
        if (remote->used_bytes + size <= limit) break;
        if (can_spare(remote, chunk)) chunks_unload_locked(remote, chunk);
    }
    return true;
}

void tickets_serve_locked(struct remote *remote) {
    int64_t now_ms = clock_now_ms(remote->options.host.clock);
    remote->is_crowded = false;
    LIST_EACH(link, &remote->tickets) {
        struct remote_ticket *ticket = ticket_of(link);
        if (ticket->client == NULL && now_ms - ticket->idle_since_ms >= ORPHAN_SERVED_MS) continue;
        size_t size = bytes_in_state(ticket, CHUNK_WANTED);
        if (size == 0) continue;
        remote->is_crowded = !make_room(remote, ticket, size);
        if (remote->is_crowded) {
            remote_wake_by_locked(remote, now_ms + ORPHAN_SERVED_MS);
            return;
        }
        ARRAY_EACH(chunk, &ticket->chunks) {
            if ((*chunk)->state == CHUNK_WANTED) chunks_load_locked(remote, *chunk);
        }
    }
    chunks_make_room_locked(remote, 0); /* After a read that was larger than the cache. */
}

void tickets_expire_locked(struct remote *remote, int64_t now_ms) {
    LIST_EACH(link, &remote->tickets) {
        struct remote_ticket *ticket = ticket_of(link);
        if (ticket->client != NULL) {
            /* Its client may be waiting for something that those behind it hold. */
            bool is_idle = !ticket->is_pending && now_ms - ticket->idle_since_ms >= IDLE_KEPT_MS;
            if (is_idle && remote->is_crowded) release_chunks(remote, ticket);
        } else if (now_ms - ticket->idle_since_ms < IDLE_KEPT_MS ||
                   bytes_in_state(ticket, CHUNK_LOADING) > 0) {
            remote_wake_by_locked(remote, now_ms + ORPHAN_SERVED_MS);
        } else {
            tickets_end_locked(remote, ticket);
        }
    }
}
