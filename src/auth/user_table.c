#include "auth/user_table.h"

#include <ctype.h>

/* Where the name is, or would go. */
static size_t index_of_locked(const struct users *users, struct bytes name) {
    size_t start = 0;
    size_t end = users->entries.count;
    while (start < end) {
        size_t middle = start + (end - start) / 2;
        if (bytes_compare(bytes_of(users->entries.items[middle]->user.name), name) < 0) {
            start = middle + 1;
        } else {
            end = middle;
        }
    }
    return start;
}

static struct user_entry *find_locked(const struct users *users, struct bytes name) {
    size_t index = index_of_locked(users, name);
    struct user_entry *entry = index < users->entries.count ? users->entries.items[index] : NULL;
    return entry != NULL && bytes_equal(bytes_of(entry->user.name), name) ? entry : NULL;
}

bool user_table_get(struct users *users, struct bytes name, struct user_entry *out) {
    LOCK_SCOPE(&users->mutex);
    const struct user_entry *entry = find_locked(users, name);
    *out = entry == NULL ? (struct user_entry){0} : *entry;
    return entry != NULL;
}

size_t user_table_count(struct users *users) {
    LOCK_SCOPE(&users->mutex);
    return users->entries.count;
}

void user_table_put(struct users *users, const struct user *user) {
    LOCK_SCOPE(&users->mutex);
    struct user_entry *entry = find_locked(users, bytes_of(user->name));
    if (entry == NULL) {
        entry = MEM_NEW(struct user_entry);
        *ARRAY_INSERT(&users->entries, index_of_locked(users, bytes_of(user->name))) = entry;
    }
    *entry = (struct user_entry){*user, ++users->edit_seq};
}

void user_table_remove(struct users *users, struct bytes name) {
    LOCK_SCOPE(&users->mutex);
    struct user_entry *entry = find_locked(users, name);
    if (entry == NULL) return;
    ARRAY_REMOVE(&users->entries, index_of_locked(users, name), 1);
    mem_free(entry);
}

void user_table_remember(struct users *users, const struct user_entry *entry,
                         const struct digest *password) {
    LOCK_SCOPE(&users->mutex);
    struct user_entry *current = find_locked(users, bytes_of(entry->user.name));
    if (current != NULL && current->edit_seq == entry->edit_seq) {
        current->known_password = *password;
    }
}

static struct user_info describe(const struct user *user, struct arena *arena) {
    struct user_info info = {arena_format(arena, "%s", user->name), .is_super = user->is_super};
    for (enum scram_hash hash = 0; hash < SCRAM_HASH_COUNT; hash++) {
        info.iterations[hash] = user->verifiers[hash].iterations;
    }
    return info;
}

struct user_infos users_list(struct users *users, struct arena *arena) {
    LOCK_SCOPE(&users->mutex);
    struct user_infos infos = {ARENA_ARRAY(arena, struct user_info, users->entries.count)};
    ARRAY_EACH(entry, &users->entries) {
        infos.items[infos.count++] = describe(&(*entry)->user, arena);
    }
    return infos;
}

bool users_find(struct users *users, struct bytes name, struct arena *arena,
                struct user_info *out) {
    LOCK_SCOPE(&users->mutex);
    const struct user_entry *entry = find_locked(users, name);
    if (entry != NULL) *out = describe(&entry->user, arena);
    return entry != NULL;
}

bool users_is_super(struct users *users, const char *principal) {
    if (strncmp(principal, PRINCIPAL_PREFIX, PRINCIPAL_PREFIX_BYTES) != 0) return false;
    LOCK_SCOPE(&users->mutex);
    const struct user_entry *entry = find_locked(users, bytes_of(principal_name(principal)));
    return entry != NULL && entry->user.is_super;
}

/* Kafka's tools make salts of lower-case letters and digits. */
static bool has_text_salt(const struct verifier *verifier) {
    for (size_t i = 0; i < verifier->salt_bytes; i++) {
        if (!islower(verifier->salt[i]) && !isdigit(verifier->salt[i])) return false;
    }
    return verifier->salt_bytes > 0;
}

static struct verifier imitate(const struct verifier *model, enum scram_hash hash,
                               const struct digest *seed) {
    static const char letters[] = "0123456789abcdefghijklmnopqrstuvwxyz";
    size_t size = digest_size(scram_digest_kind(hash));
    struct verifier decoy = {
        .iterations = model->iterations ?: SCRAM_ITERATIONS_MIN,
        .salt_bytes = model->salt_bytes ?: USER_SALT_BYTES,
        .stored_key.size = size,
        .server_key.size = size,
    };
    for (size_t pos = 0; pos < sizeof decoy.salt; pos += sizeof seed->bytes) {
        uint8_t label[] = {(uint8_t)hash, (uint8_t)pos};
        struct digest part =
            digest_hmac(DIGEST_SHA512, digest_bytes(seed), bytes_at(label, sizeof label));
        memcpy(decoy.salt + pos, part.bytes, part.size);
    }
    if (!has_text_salt(model)) return decoy;
    for (size_t i = 0; i < decoy.salt_bytes; i++) {
        decoy.salt[i] = (uint8_t)letters[decoy.salt[i] % strlen(letters)];
    }
    return decoy;
}

static void pick_model(struct users *users, const struct digest *seed, struct user *out) {
    uint64_t number = 0;
    memcpy(&number, seed->bytes, sizeof number);
    LOCK_SCOPE(&users->mutex);
    size_t count = users->entries.count;
    *out = count == 0 ? (struct user){0} : users->entries.items[number % count]->user;
}

void user_table_decoy(struct users *users, struct bytes name, enum scram_hash hash,
                      struct user *out) {
    struct digest seed =
        digest_hmac(DIGEST_SHA512, bytes_at(users->decoy_secret, sizeof users->decoy_secret), name);
    struct user model;
    pick_model(users, &seed, &model);
    *out = (struct user){0};
    for (enum scram_hash each = 0; each < SCRAM_HASH_COUNT; each++) {
        if (each != hash && model.verifiers[each].iterations == 0) continue;
        out->verifiers[each] = imitate(&model.verifiers[each], each, &seed);
    }
}
