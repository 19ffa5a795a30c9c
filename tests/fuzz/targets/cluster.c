/* What a cluster keeps in etcd and the bucket, and etcd's replies. */
#include "cluster/catalog_table.h"
#include "cluster/frame.h"
#include "cluster/image.h"
#include "cluster/records.h"
#include "etcd/gateway_json.h"
#include "fuzz/targets/target.h"

enum {
    TAG_FRAME,
    TAG_PACK,
    TAG_COMMIT,
    TAG_FACTS,
    TAG_MEMBER,
    TAG_KEY,
    TAG_REPLY,
    TAG_COUNT,
};

static const struct object_name FRAME_NAME = {1, 2};

static void read_frame(struct bytes content) {
    struct stream_frame frame;
    struct stream_record record;
    struct error err;
    if (!stream_frame_open(content, FRAME_NAME, &frame, &err)) return;
    while (stream_frame_next(&frame, &record)) CHECK(record.bytes.size < content.size);
    (void)!stream_frame_close(&frame, &err);
}

static void read_pack(struct bytes content) {
    AUTO(pack) pack = {0};
    struct error err;
    if (!pack_decode(content, &pack, &err)) return;
    ARRAY_EACH(each, &pack) {
        struct blob_objects objects = {0};
        (void)!image_list_objects(pack_find(&pack, each->log_id), &objects, &err);
        ARRAY_DEINIT(&objects);
    }
}

static void read_commit(struct bytes content, struct arena *arena) {
    AUTO(catalog_table) table = {0};
    struct error err;
    if (!catalog_table_apply(&table, content, &err)) return;
    struct catalog_writes change = catalog_table_take_change(&table, arena);
    catalog_writes_cleanup(&change);
    AUTO(writer) whole = {0};
    catalog_table_encode(&table, &whole);
    CHECK(catalog_table_apply(&table, writer_result(&whole), &err));
}

static void read_key(const char *text) {
    (void)!key_parse(text, KEY_OWNER, &(uint64_t){0});
    (void)!owner_parse(text, &(struct owner){0});
    (void)!object_name_parse(text, FRAME_FOLDER, &(struct object_name){0});
}

static void read_reply(struct bytes body, struct arena *arena) {
    struct error err;
    for (int status = 200; status <= 400; status += 200) {
        for (int verb = ETCD_TXN; verb <= ETCD_COMPACT; verb++) {
            struct etcd_operation gets[] = {{ETCD_GET, "a"}, {ETCD_GET, "b"}};
            struct etcd_txn txn = {.then = {&gets[0], 1}, .otherwise = {&gets[1], 1}};
            struct etcd_request request = {(enum etcd_verb)verb, .arena = arena, .txn = &txn,
                                           .key = "a", .end = "b"};
            (void)!gateway_read_reply(&request, "/", status, body, &err);
        }
        AUTO_FREE char *token = NULL;
        (void)!gateway_read_login(status, body, &token, &err);
    }
}

static void run(struct bytes input) {
    unsigned tag = fuzz_take_tag(&input, TAG_COUNT);
    AUTO(arena) arena = {0};
    AUTO(bytes) content = tag < TAG_KEY ? fuzz_seal(input) : fuzz_copy(input);
    struct error err;
    switch (tag) {
    case TAG_FRAME: read_frame(content); break;
    case TAG_PACK: read_pack(content); break;
    case TAG_COMMIT: read_commit(content, &arena); break;
    case TAG_FACTS: (void)!facts_decode(content, &arena, &(struct peer_facts){0}, &err); break;
    case TAG_MEMBER: (void)!member_decode(content, &arena, &(struct peer_member){0}, &err); break;
    case TAG_KEY:
        read_key(arena_format(&arena, "%.*s", (int)input.size, (const char *)input.data));
        break;
    default: read_reply(content, &arena); break;
    }
}

static void add_envelope(struct seeds *seeds, uint8_t tag, struct writer *encoded) {
    seeds_add_envelope(seeds, tag, writer_result(encoded));
    writer_clear(encoded);
}

static void write_stored_seeds(struct seeds *seeds) {
    AUTO(writer) out = {0};
    struct journal_entry entry = {.head = "record", .head_bytes = 6, .seq = 1};
    struct list entries = {0};
    list_append(&entries, &entry.link);
    stream_frame_encode(FRAME_NAME, &entries, &out);
    add_envelope(seeds, TAG_FRAME, &out);

    AUTO(writer) image = {0};
    struct blob_object object = {.blob_id = 7, .generation = 1, .data_bytes = 100};
    image_encode(BYTES_LITERAL("state"), &(struct blob_objects){.items = &object, .count = 1},
                 &image);
    struct packed_image packed = {3, writer_result(&image)};
    pack_encode(&(struct pack){.items = &packed, .count = 1}, &out);
    add_envelope(seeds, TAG_PACK, &out);

    struct catalog_write write = {.kind = CATALOG_PUT_RECORD,
                                  .record = {"user", bytes_of("ann"), bytes_of("value")}};
    catalog_commit_encode(&write, 1, &out);
    add_envelope(seeds, TAG_COMMIT, &out);

    static const uint8_t secret[CLUSTER_SECRET_BYTES] = {0};
    facts_encode(&(struct peer_facts){.bucket_url = bytes_of("s3://b"),
                                      .claim_generation = 1,
                                      .first_session = 1,
                                      .peer_secret = bytes_at(secret, sizeof secret),
                                      .decoy_secret = bytes_at(secret, sizeof secret)},
                 &out);
    add_envelope(seeds, TAG_FACTS, &out);
    member_encode(&(struct peer_member){.release = bytes_of("1"), .peer_host = bytes_of("h")},
                  &out);
    add_envelope(seeds, TAG_MEMBER, &out);
}

static void write_seeds(struct seeds *seeds) {
    write_stored_seeds(seeds);
    seeds_add_tagged(seeds, TAG_KEY, bytes_of(LOG_KEY(KEY_OWNER, 7)));
    seeds_add_tagged(seeds, TAG_KEY, OWNER_TEXT(((struct owner){1, 2})));
    seeds_add_tagged(seeds, TAG_KEY, bytes_of(OBJECT_NAME(FRAME_FOLDER, FRAME_NAME)));
    static const char *const replies[] = {
        ("{\"header\":{\"revision\":\"5\"},\"succeeded\":true,\"responses\":[{\"response_range\":"
         "{\"kvs\":[{\"key\":\"L2E=\",\"value\":\"eA==\",\"mod_revision\":\"4\"}],\"more\":true}}]"
         "}"),
        ("{\"result\":{\"header\":{\"revision\":\"5\"},\"events\":[{\"type\":\"DELETE\",\"kv\":"
         "{\"key\":\"L2E=\",\"mod_revision\":\"5\"}}]}}"),
        "{\"result\":{\"canceled\":true,\"compact_revision\":\"3\",\"ID\":\"9\",\"TTL\":\"2\"}}",
        "{\"header\":{\"revision\":\"5\"},\"ID\":\"9\",\"TTL\":\"2\",\"token\":\"t.1\"}",
        "{\"error\":\"etcdserver: permission denied\",\"message\":\"denied\",\"code\":7}",
    };
    for (size_t i = 0; i < COUNT_OF(replies); i++)
        seeds_add_tagged(seeds, TAG_REPLY, bytes_of(replies[i]));
}

const struct fuzz_target cluster_target = {"cluster", run, write_seeds};
