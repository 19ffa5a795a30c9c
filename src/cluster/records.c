#include "cluster/records.h"

#include "base/envelope.h"
#include "store/store.h"

static const struct envelope FACTS_ENVELOPE = {"VCFA", 1};
static const struct envelope MEMBER_ENVELOPE = {"VCME", 1};

static void encode(const struct envelope *envelope, const struct message_type *type,
                   const void *message, struct writer *out) {
    size_t start_pos = envelope_begin(envelope, out);
    message_encode(type, 0, message, out);
    envelope_end(start_pos, out);
}

static bool decode(const struct envelope *envelope, const struct message_type *type,
                   struct bytes value, struct arena *arena, void *out, struct error *err) {
    struct reader in;
    return envelope_open(envelope, arena_copy(arena, value), &in, err) &&
           message_decode(type, 0, &in, arena, out, err) && envelope_close(&in, err);
}

static void end_with_nul(struct bytes *text, struct arena *arena) {
    *text = arena_copy(arena, *text);
}

void facts_encode(const struct peer_facts *facts, struct writer *out) {
    encode(&FACTS_ENVELOPE, &peer_facts_type, facts, out);
}

void member_encode(const struct peer_member *member, struct writer *out) {
    encode(&MEMBER_ENVELOPE, &peer_member_type, member, out);
}

bool facts_decode(struct bytes value, struct arena *arena, struct peer_facts *out,
                  struct error *err) {
    if (!decode(&FACTS_ENVELOPE, &peer_facts_type, value, arena, out, err)) return false;
    end_with_nul(&out->bucket_url, arena);
    return (out->peer_secret.size == CLUSTER_SECRET_BYTES && out->claim_generation > 0 &&
            out->first_session > 0 && out->first_session < STORE_INCARNATION_MAX &&
            out->epoch_floor >= 0) ||
           error_set(err, ERR_DAMAGED, "its values are out of range");
}

bool member_decode(struct bytes value, struct arena *arena, struct peer_member *out,
                   struct error *err) {
    if (!decode(&MEMBER_ENVELOPE, &peer_member_type, value, arena, out, err)) return false;
    end_with_nul(&out->peer_host, arena);
    ARRAY_EACH(listener, &out->listeners) end_with_nul(&listener->host, arena);
    return true;
}
