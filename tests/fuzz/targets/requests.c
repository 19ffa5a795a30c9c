/* Requests: through the decoders alone, and as bytes on a connection to a whole broker. */
#include "fuzz/targets/target.h"
#include "server/framer.h"
#include "support/sample_broker.h"
#include "wire/batch_builder.h"
#include "wire/messages.h"

enum { PATIENCE_MS = 2000 };

#define ONE(type, ...)                                                                             \
    { &(struct type){__VA_ARGS__}, 1 }

static bool transcode(struct bytes frame, struct writer *out) {
    struct reader in = reader_of(frame);
    const struct api_type *api = api_type_find(reader_i16(&in));
    int version = reader_i16(&in);
    if (api == NULL) return false;
    AUTO(arena) arena = {0};
    AUTO_FREE void *request = mem_alloc_raw(api->request->size);
    struct request_header header;
    int header_version = api_request_header_version(api, version);
    struct error err;
    in = reader_of(frame);
    if (!message_decode(&request_header_type, header_version, &in, &arena, &header, &err) ||
        !message_decode(api->request, version, &in, &arena, request, &err)) {
        return false;
    }
    message_encode(&request_header_type, header_version, &header, out);
    message_encode(api->request, version, request, out);
    writer_result(out);
    return true;
}

static void run_message(struct bytes input) {
    AUTO(writer) first = {0};
    AUTO(writer) second = {0};
    if (!transcode(input, &first)) return;
    CHECK(transcode(writer_result(&first), &second));
    CHECK(bytes_equal(writer_result(&first), writer_result(&second)));
}

/* `request` may be NULL for one of defaults. */
static void put_request(struct writer *out, int key, int version, const void *request) {
    const struct api_type *api = api_type_find(key);
    AUTO_FREE void *defaults = mem_alloc_raw(api->request->size);
    api->request->init(defaults);
    struct request_header header = {(int16_t)key, (int16_t)version, 1, bytes_of("fuzz")};
    message_encode(&request_header_type, api_request_header_version(api, version), &header, out);
    message_encode(api->request, version, request ?: defaults, out);
}

static void put_frame(struct writer *out, int key, int version, const void *request) {
    AUTO(writer) frame = {0};
    put_request(&frame, key, version, request);
    writer_u32(out, (uint32_t)writer_total_bytes(&frame));
    writer_bytes(out, writer_result(&frame));
}

static void write_message_seeds(struct seeds *seeds) {
    for (int key = 0; key < API_KEY_END; key++) {
        const struct api_type *api = api_type_find(key);
        for (int version = api == NULL ? 0 : api->version_min;
             api != NULL && version <= api->version_max; version++) {
            AUTO(writer) out = {0};
            put_request(&out, key, version, NULL);
            seeds_add(seeds, writer_result(&out));
        }
    }
}

const struct fuzz_target message_target = {"message", run_message, write_message_seeds};

struct client {
    struct framer framer;
    struct task granted;
    struct bytes unsent;
};

static void pump(void *context) {
    struct client *client = context;
    struct pipeline *pipeline = client->framer.pipeline;
    for (struct iovec piece; pipeline_gather(pipeline, &piece, 1) > 0;) {
        pipeline_consume(pipeline, piece.iov_len);
    }
    if (!framer_wants_bytes(&client->framer) || client->unsent.size == 0) return;
    client->unsent = bytes_from(client->unsent, framer_feed(&client->framer, client->unsent));
}

static void resume(struct task *task) {
    struct client *client = CONTAINER_OF(task, struct client, granted);
    framer_resume(&client->framer);
    pump(client);
}

static bool is_served(struct client *client) {
    struct pipeline *pipeline = client->framer.pipeline;
    pump(client);
    return pipeline_failure(pipeline) != NULL ||
           (client->unsent.size == 0 && pipeline_is_idle(pipeline));
}

/* One topic and no journal to replay, so that a start is quick. */
static struct sim_volume *small_volume(void) {
    static struct sim_volume *volume;
    if (volume != NULL) return volume;
    AUTO(sample_broker) *sample = sample_broker_new(1, NULL);
    assert_ok(sample_broker_start(sample, &err));
    sample_broker_create_topic(sample, "t", 2);
    sample_broker_append(sample, "t", 0);
    sample_broker_stop(sample);
    return volume = sim_volume_copy(sample->sim->disk.volume);
}

/* Whatever the requests have stored, the next start must take it. */
static void run_request(struct bytes input) {
    AUTO(sample_broker) *sample = sample_broker_new(1, small_volume());
    assert_ok(sample_broker_start(sample, &err));
    struct client client = {.granted = task_on(0, resume), .unsent = input};
    struct dispatcher *dispatcher = broker_dispatcher(sample->broker);
    struct pipeline *pipeline = pipeline_new(&(struct pipeline_options){
        dispatcher, 0, {"127.0.0.1", 50000, "127.0.0.1", 9092}, pump, &client});
    client.framer = (struct framer){dispatcher, pipeline, &client.granted};
    SIM_RUN_WITHIN(sample->sim, PATIENCE_MS, is_served(&client));
    framer_stop(&client.framer);
    struct sim_signal closed;
    pipeline_close(pipeline, sim_signal_task(&closed, 0));
    SIM_RUN_UNTIL(sample->sim, closed.has_run);
    sim_volume_free(sample_broker_kill(sample));
    assert_ok(sample_broker_start(sample, &err));
    sim_host_run_for(sample->sim, 10);
}

static void put_records_talk(struct writer *out) {
    AUTO(writer) batch = {0};
    AUTO(batch_builder) builder = {0};
    struct batch_header header = batch_header_plain(CODEC_NONE);
    batch_builder_init(&builder, &header, &batch);
    batch_builder_append(&builder, 1000, bytes_of("key"), bytes_of("value"));
    batch_builder_finish(&builder);
    put_frame(out, API_PRODUCE, 9,
              &(struct produce_request){
                  .acks = -1,
                  .topic_data = ONE(produce_request_topic, bytes_of("t"),
                                    .partition_data =
                                        ONE(produce_request_partition, 0, writer_result(&batch)))});
    struct fetch_request fetch;
    fetch_request_init(&fetch);
    fetch.topics.items = &(struct fetch_request_topic){
        bytes_of("t"), .partitions = ONE(fetch_request_partition, 0, -1, 0, -1, -1, 1000)};
    fetch.topics.count = 1;
    fetch.session_epoch = 0;
    put_frame(out, API_FETCH, 12, &fetch);
}

static void put_group_talk(struct writer *out) {
    put_frame(out, API_OFFSET_COMMIT, 8,
              &(struct offset_commit_request){
                  bytes_of("g"), -1,
                  .topics = ONE(offset_commit_request_topic, bytes_of("t"),
                                .partitions = ONE(offset_commit_request_partition, 0, 1))});
    put_frame(out, API_JOIN_GROUP, 3,
              &(struct join_group_request){
                  bytes_of("g"), 10000, 10000, .protocol_type = bytes_of("consumer"),
                  .protocols = ONE(join_group_request_protocol, bytes_of("range"), bytes_of(""))});
}

static void put_topic_talk(struct writer *out) {
    put_frame(out, API_CREATE_TOPICS, 7,
              &(struct create_topics_request){
                  .topics = ONE(create_topics_request_topic, bytes_of("u"), 1, 1,
                                .configs = ONE(create_topics_request_config,
                                               bytes_of("cleanup.policy"), bytes_of("compact")))});
    put_frame(out, API_INIT_PRODUCER_ID, 4,
              &(struct init_producer_id_request){bytes_of("x"), 1000, -1, -1});
}

static void write_request_seeds(struct seeds *seeds) {
    void (*const talks[])(struct writer *) = {put_records_talk, put_group_talk, put_topic_talk};
    for (size_t i = 0; i < COUNT_OF(talks); i++) {
        AUTO(writer) out = {0};
        talks[i](&out);
        seeds_add(seeds, writer_result(&out));
    }
    struct routes routes = routes_all();
    ARRAY_EACH(route, &routes) {
        AUTO(writer) out = {0};
        put_frame(&out, route->key, route->version_min, NULL);
        put_frame(&out, route->key, route->version_max, NULL);
        seeds_add(seeds, writer_result(&out));
    }
}

const struct fuzz_target request_target = {"request", run_request, write_request_seeds};
