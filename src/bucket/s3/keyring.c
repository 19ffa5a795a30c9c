#include "bucket/s3/keyring.h"

#include "base/logger.h"
#include "base/mutex.h"

enum {
    REREAD_MS = 60 * 1000,        /* For keys without an expiry, as in a file. */
    EARLY_MS_MAX = 5 * 60 * 1000, /* EC2 has new keys ready this long before the old expire. */
    MARGIN_MS_MAX = 10 * 1000,    /* For a request's way to the store. */
    RETRY_MS = 1000,
};

struct keyring {
    struct clock *clock;
    struct http_client *client;
    struct http_step step;
    struct key_fetch fetch; /* For the client's thread. */

    struct mutex mutex; /* RANK_LEAF. Guards the fields below. */
    struct arena arena;
    struct s3_keys keys;
    int64_t refresh_wall_ms, stale_wall_ms;
    bool is_fetching;
    struct list waiters;
};

static const char *copy_text(const char *text, struct arena *arena) {
    return (const char *)arena_copy(arena, bytes_of(text)).data;
}

static struct s3_keys copy_keys(const struct s3_keys *keys, struct arena *arena) {
    return (struct s3_keys){copy_text(keys->id, arena), copy_text(keys->secret, arena),
                            copy_text(keys->token, arena)};
}

static void keep_lease_locked(struct keyring *keyring, const struct s3_lease *lease,
                              int64_t wall_ms) {
    arena_deinit(&keyring->arena);
    keyring->keys = copy_keys(&lease->keys, &keyring->arena);
    if (lease->expiry_wall_ms == INT64_MAX) {
        keyring->refresh_wall_ms = wall_ms + REREAD_MS;
        keyring->stale_wall_ms = INT64_MAX;
        return;
    }
    /* Keys that seem to have expired are tried all the same: it may be our clock that is wrong. */
    int64_t life_ms = MAX(lease->expiry_wall_ms - wall_ms, RETRY_MS);
    keyring->refresh_wall_ms = wall_ms + life_ms - MIN(life_ms / 2, EARLY_MS_MAX);
    keyring->stale_wall_ms = wall_ms + life_ms - MIN(life_ms / 10, MARGIN_MS_MAX);
}

static void fetch_ended(struct key_fetch *fetch) {
    struct keyring *keyring = CONTAINER_OF(fetch, struct keyring, fetch);
    int64_t wall_ms = clock_wall_ms(keyring->clock);
    bool has_keys = fetch->error.code == ERR_NONE;

    mutex_lock(&keyring->mutex);
    if (has_keys) {
        keep_lease_locked(keyring, &fetch->lease, wall_ms);
    } else {
        int64_t left_ms = keyring->stale_wall_ms - wall_ms;
        keyring->refresh_wall_ms = wall_ms + MIN(MAX(left_ms / 8, RETRY_MS), REREAD_MS);
    }
    struct list waiters = TAKE(keyring->waiters);
    keyring->is_fetching = false;
    mutex_unlock(&keyring->mutex);

    if (!has_keys && waiters.count == 0 && fetch->error.code != ERR_STOPPING) {
        logger_warn("keeping the bucket's present credentials: %s", fetch->error.text);
    }
    while (waiters.count > 0) {
        struct keyring_waiter *waiter =
            CONTAINER_OF(list_pop(&waiters), struct keyring_waiter, link);
        if (has_keys) waiter->keys = copy_keys(&fetch->lease.keys, waiter->arena);
        waiter->ready(waiter, has_keys ? NULL : &fetch->error);
    }
    key_fetch_reset(fetch);
}

static void start_fetch(struct http_step *step) {
    key_fetch_start(&CONTAINER_OF(step, struct keyring, step)->fetch);
}

bool keyring_take(struct keyring *keyring, struct keyring_waiter *waiter) {
    int64_t wall_ms = clock_wall_ms(keyring->clock);
    mutex_lock(&keyring->mutex);
    bool is_fresh = wall_ms < keyring->stale_wall_ms;
    if (is_fresh) {
        waiter->keys = copy_keys(&keyring->keys, waiter->arena);
    } else {
        list_append(&keyring->waiters, &waiter->link);
    }
    bool must_fetch = !keyring->is_fetching && (!is_fresh || wall_ms >= keyring->refresh_wall_ms);
    keyring->is_fetching |= must_fetch;
    mutex_unlock(&keyring->mutex);
    if (must_fetch) http_client_post(keyring->client, &keyring->step, 0);
    return is_fresh;
}

static bool are_same(const char *a, const char *b) {
    return bytes_equal(bytes_of(a), bytes_of(b));
}

bool keyring_discard(struct keyring *keyring, const struct s3_keys *keys) {
    if (keyring->client == NULL) return false;
    LOCK_SCOPE(&keyring->mutex);
    if (are_same(keys->secret, keyring->keys.secret) &&
        are_same(keys->token, keyring->keys.token)) {
        keyring->stale_wall_ms = 0;
    }
    return true;
}

bool keyring_open(const struct key_source *source, const struct http_client_options *http,
                  struct keyring **out, struct error *err) {
    struct http_client *client = NULL;
    if (source->kind != KEYS_FIXED && !http_client_open(http, &client, err)) return false;
    struct keyring *keyring = MEM_NEW(struct keyring);
    keyring->clock = http->clock;
    keyring->client = client;
    keyring->step.run = start_fetch;
    keyring->fetch = (struct key_fetch){source, client, fetch_ended};
    mutex_init(&keyring->mutex, RANK_LEAF);
    if (source->kind == KEYS_FIXED) {
        keyring->keys = source->keys;
        keyring->refresh_wall_ms = keyring->stale_wall_ms = INT64_MAX;
    }
    *out = keyring;
    return true;
}

void keyring_stop(struct keyring *keyring) {
    if (keyring->client != NULL) http_client_stop(keyring->client);
}

void keyring_close(struct keyring *keyring) {
    if (keyring == NULL) return;
    http_client_close(keyring->client);
    arena_deinit(&keyring->arena);
    mutex_deinit(&keyring->mutex);
    mem_free(keyring);
}
