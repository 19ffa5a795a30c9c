/* What the admin port makes of a request's parts, once libevent has split it. */
#include "admin/configs.h"
#include "admin/cursor.h"
#include "admin/paging.h"
#include "admin/routes.h"
#include "admin/screen.h"
#include "base/base64.h"
#include "fuzz/targets/target.h"

#include <event2/keyvalq_struct.h>

enum part { PART_PATH, PART_QUERY, PART_BODY, PART_HEADERS, PART_BYTES, PART_COUNT };

static const char *text_of(struct admin_call *call, struct bytes bytes) {
    return bytes.size == 0 ? "" : (const char *)arena_copy(&call->arena, bytes).data;
}

static void read_fields(struct input *in) {
    input_at_most_one(in, (const char *[]){"from", "offset", NULL});
    input_choice(in, "from", (const char *[]){"start", "end", NULL}, 0);
    input_integer(in, "offset", 0, INT64_MAX, 0);
    input_flag(in, "dry_run");
    input_text(in, "name");
    input_bytes(in, "key");
    input_numbers(in, "partitions");
    input_texts(in, "topics");
}

static void read_body(struct admin_call *call) {
    read_fields(&call->body);
    admin_read_config(call);
    admin_cursor_read(&call->body);
    size_t count = input_count(&call->body, "records", 10);
    for (size_t i = 0; i < count; i++) {
        struct input item = input_item(&call->body, "records", i);
        read_fields(&item);
        if (!input_check(&item)) return;
    }
}

static bool screen_headers(struct admin_call *call, struct bytes input) {
    struct broker_settings settings = {.admin_allowed_hosts = "varve.example"};
    struct screen screen = {&settings, .is_loopback = true};
    struct evkeyvalq headers = {.tqh_last = &headers.tqh_first};
    evhttp_add_header(&headers, "Host", text_of(call, fuzz_take_part(&input)));
    evhttp_add_header(&headers, "Origin", text_of(call, input));
    bool passes =
        screen_check_origin(&screen, &headers, call) && screen_check_host(&screen, &headers, call);
    evhttp_clear_headers(&headers);
    return passes;
}

/* Whatever a reply shows must come back as the same bytes, and a ref as the same name. */
static void check_round_trips(struct admin_call *call, struct bytes bytes) {
    bytes = bytes.size == 0 ? BYTES_LITERAL("") : bytes;
    call->body = (struct input){call, REPLY_OBJECT({"key", reply_bytes(bytes, SIZE_MAX)},
                                                   {"short", reply_bytes(bytes, bytes.size / 2)},
                                                   {"ref", reply_ref(bytes)})};
    CHECK(bytes_equal(input_bytes(&call->body, "key"), bytes));
    const char *path = arena_format(&call->arena, "/v1/groups/%s",
                                    json_string_value(input_value(&call->body, "ref")));
    const char *allowed = NULL;
    CHECK(admin_route_find(call, "GET", path, &allowed) != NULL && bytes_equal(call->name, bytes));
}

static bool run_part(struct admin_call *call, enum part part, struct bytes input) {
    const char *allowed = NULL;
    if (part == PART_PATH) return admin_route_find(call, "GET", text_of(call, input), &allowed);
    if (part == PART_HEADERS) return screen_headers(call, input);
    if (part == PART_BYTES) {
        check_round_trips(call, input);
        return true;
    }
    if (!input_parse_query(call, part == PART_QUERY ? text_of(call, input) : NULL) ||
        !input_parse_body(call, part == PART_BODY ? input : (struct bytes){0})) {
        return false;
    }
    struct paging paging = paging_read_filtered(call);
    paging_cleanup(&paging);
    read_fields(&call->query);
    read_body(call);
    return admin_check_input(call);
}

static void run(struct bytes input) {
    struct admin_call call = {0};
    enum part part = fuzz_take_tag(&input, PART_COUNT);
    bool is_taken = run_part(&call, part, input);
    CHECK(is_taken == (call.failure.fault == FAULT_NONE));
    if (!is_taken) json_decref(admin_failure_json(&call.failure));
    admin_call_deinit(&call);
}

static void write_seeds(struct seeds *seeds) {
    seeds_add_tagged(seeds, PART_PATH, bytes_of("/v1/topics/a%2Eb/partitions/0/log"));
    seeds_add_tagged(seeds, PART_BYTES, bytes_of("caf\xc3\xa9/.."));
    AUTO(writer) out = {0};
    writer_format(&out, "limit=5&partitions=1,2&dry_run&from=end&key=a+b%%00&cursor=");
    base64_encode(BYTES_LITERAL("L12345678name"), &out);
    seeds_add_tagged(seeds, PART_QUERY, writer_result(&out));
    seeds_add_tagged(seeds, PART_BODY,
                     bytes_of("{\"name\":\"a\",\"offset\":1,\"topics\":[\"b\"],\"partitions\":[0],"
                              "\"config\":{\"retention.ms\":5,\"cleanup.policy\":\"compact\"},"
                              "\"records\":[{\"key\":{\"base64\":\"/w==\"}},{\"key\":null}]}"));
    writer_clear(&out);
    fuzz_put_part(&out, bytes_of("[::1]:9644"));
    writer_format(&out, "http://[::1]:9644");
    seeds_add_tagged(seeds, PART_HEADERS, writer_result(&out));
}

const struct fuzz_target http_target = {"http", run, write_seeds};
