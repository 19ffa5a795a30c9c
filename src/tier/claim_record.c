#include "tier/claim_record.h"

#include "base/envelope.h"

#include <stdio.h>
#include <stdlib.h>

enum { CLAIM_ENCODED_BYTES = 16 };

static const struct envelope CLAIM_ENVELOPE = {"VRVC", 1};
static const struct envelope RECORD_ENVELOPE = {"VRVR", 1};

struct object_key claim_key(struct claim claim) {
    struct object_key key;
    (void)snprintf(key.text, sizeof key.text, CLAIM_FOLDER "%016" PRIx64 "-%016" PRIx64 ".claim",
                   claim.generation, claim.token);
    return key;
}

bool claim_parse_key(const char *key, struct claim *out) {
    const char *dash = strchr(key, '-');
    if (dash == NULL || strncmp(key, CLAIM_FOLDER, strlen(CLAIM_FOLDER)) != 0) return false;
    out->generation = strtoull(key + strlen(CLAIM_FOLDER), NULL, 16);
    out->token = strtoull(dash + 1, NULL, 16);
    struct object_key expected = claim_key(*out);
    return out->generation > 0 && strcmp(key, expected.text) == 0;
}

static void write_claim(struct claim claim, struct writer *out) {
    writer_u64(out, claim.generation);
    writer_u64(out, claim.token);
}

static struct claim read_claim(struct reader *in) {
    struct claim claim;
    claim.generation = reader_u64(in);
    claim.token = reader_u64(in);
    return claim;
}

void claim_encode(struct claim claim, struct uuid cluster_id, uint32_t incarnation,
                  struct writer *out) {
    size_t start_pos = envelope_begin(&CLAIM_ENVELOPE, out);
    write_claim(claim, out);
    writer_bytes(out, bytes_at(cluster_id.bytes, sizeof cluster_id.bytes));
    writer_u32(out, incarnation);
    envelope_end(start_pos, out);
}

void claim_record_deinit(struct claim_record *record) {
    mem_free(TAKE(record->url));
    ARRAY_DEINIT(&record->tried);
}

bool claim_record_knows(const struct claim_record *record, struct claim claim) {
    ARRAY_EACH(tried, &record->tried) {
        if (claim_equal(*tried, claim)) return true;
    }
    return claim_equal(record->won, claim);
}

void claim_record_encode(const struct claim_record *record, struct writer *out) {
    size_t start_pos = envelope_begin(&RECORD_ENVELOPE, out);
    writer_u32(out, (uint32_t)strlen(record->url));
    writer_bytes(out, bytes_of(record->url));
    writer_u64(out, record->drawn);
    write_claim(record->won, out);
    writer_u32(out, (uint32_t)record->tried.count);
    ARRAY_EACH(tried, &record->tried) write_claim(*tried, out);
    envelope_end(start_pos, out);
}

bool claim_record_decode(struct bytes bytes, struct claim_record *out, struct error *err) {
    *out = (struct claim_record){0};
    if (bytes_is_null(bytes)) return true;
    struct reader in;
    if (!envelope_open(&RECORD_ENVELOPE, bytes, &in, err)) return false;
    size_t url_bytes = reader_count(&in, 1);
    out->url = mem_alloc(url_bytes + 1);
    reader_copy(&in, out->url, url_bytes);
    out->drawn = reader_u64(&in);
    out->won = read_claim(&in);
    for (size_t left = reader_count(&in, CLAIM_ENCODED_BYTES); left > 0; left--) {
        *ARRAY_PUSH(&out->tried) = read_claim(&in);
    }
    return envelope_close(&in, err);
}
