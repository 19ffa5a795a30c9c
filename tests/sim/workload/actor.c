#include "sim/workload/actor.h"

#include "api/routes.h"
#include "base/crc32c.h"
#include "sim/fiber.h"

enum { REPLY_WAIT_MS_MAX = 30000 };

static struct executor *executor_of(const struct actor *actor) {
    return actor->world->sim->host.executor;
}

static bool is_over(const struct world *world) {
    return world_has_failed(world) || world->phase == PHASE_OVER;
}

void actor_wake(struct actor *actor) {
    if (!actor->resume.link.is_listed) executor_post(executor_of(actor), &actor->resume);
}

static void on_connection_change(void *context) {
    actor_wake(context);
}

static void on_timer(struct task *task) {
    actor_wake(CONTAINER_OF(task, struct actor, timer.task));
}

static void resume(struct task *task) {
    struct actor *actor = CONTAINER_OF(task, struct actor, resume);
    executor_cancel_timer(executor_of(actor), &actor->timer);
    if (fiber_resume(actor->fiber)) return;
    list_remove(&actor->world->actors, &actor->link);
    arena_deinit(&actor->arena);
    mem_free(actor);
}

static void run_and_hang_up(void *context) {
    struct actor *actor = context;
    actor->run(actor);
    connection_close(actor->connection);
    while (actor->connection != NULL || actor->resume.link.is_listed) actor_wait(actor);
}

struct actor *actor_start(struct world *world, const char *name, void (*run)(struct actor *actor),
                          void *context) {
    struct actor *actor = MEM_NEW(struct actor);
    *actor = (struct actor){
        .world = world,
        .name = arena_format(&world->arena, "%s-%zu", name, world->actors.count),
        .context = context,
        .prng = {prng_next(&world->prng)},
        .pause_ms_max = 10 << prng_between(&world->prng, 0, 3),
        .fiber = fiber_new(run_and_hang_up, actor),
        .run = run,
        .resume = task_on(0, resume),
        .timer.task = task_on(0, on_timer),
    };
    list_append(&world->actors, &actor->link);
    actor_wake(actor);
    return actor;
}

void actors_suspend(struct world *world) {
    sim_host_run_until_idle(world->sim);
    LIST_EACH(link, &world->actors) {
        struct actor *actor = CONTAINER_OF(link, struct actor, link);
        executor_cancel_timer(executor_of(actor), &actor->timer);
    }
}

void actors_wake(struct world *world) {
    LIST_EACH(link, &world->actors) actor_wake(CONTAINER_OF(link, struct actor, link));
}

void actor_wait(struct actor *actor) {
    fiber_pause(actor->fiber);
}

/* False once the time has come. */
static bool wait_until(struct actor *actor, int64_t due_us) {
    if (actor->world->sim->executor.now_us >= due_us || is_over(actor->world)) return false;
    executor_set_timer(executor_of(actor), &actor->timer, due_us);
    actor_wait(actor);
    return true;
}

void actor_sleep(struct actor *actor, int64_t duration_ms) {
    int64_t due_us = actor->world->sim->executor.now_us + duration_ms * 1000;
    while (wait_until(actor, due_us)) {
    }
}

static bool is_connected(const struct actor *actor) {
    return actor->connection != NULL && !actor->connection->is_closing;
}

bool actor_connect(struct actor *actor) {
    struct world *world = actor->world;
    if (actor->received_count != actor->sent_count) connection_close(actor->connection);
    while (!is_over(world) && !is_connected(actor)) {
        enum access needed = actor->is_auditor ? ACCESS_AUDITOR : ACCESS_ALL;
        if (actor->connection != NULL || world->access < needed || world->sim->has_crashed) {
            actor_wait(actor);
        } else {
            connection_open(world, &actor->connection, on_connection_change, actor);
            actor->received_count = actor->sent_count;
        }
    }
    return !is_over(world);
}

bool actor_retry(struct actor *actor) {
    actor_sleep(actor, actor_between(actor, 1, 20));
    return actor_connect(actor);
}

bool actor_next_round(struct actor *actor) {
    arena_deinit(&actor->arena);
    actor_sleep(actor, actor_between(actor, 0, actor->pause_ms_max));
    return actor_connect(actor) && actor->world->phase < PHASE_ENDING;
}

int actor_version(struct actor *actor, enum api_key key, int least, int most) {
    struct routes routes = routes_all();
    ARRAY_EACH(route, &routes) {
        if (route->key != (int16_t)key) continue;
        most = MIN(most, route->version_max);
        least = MAX(least, route->version_min);
        return actor_chance(actor, 40) ? most : (int)actor_between(actor, least, most);
    }
    test_fail("the broker does not serve %s", api_type_find(key)->name);
}

static struct bytes encode(struct actor *actor, enum api_key key, int version, const void *request,
                           struct writer *out) {
    const struct api_type *api = api_type_find(key);
    struct request_header header = {
        .request_api_key = (int16_t)key,
        .request_api_version = (int16_t)version,
        .correlation_id = actor->sent_count,
        .client_id = bytes_of(actor->name),
    };
    message_encode(&request_header_type, api_request_header_version(api, version), &header, out);
    message_encode(api->request, version, request, out);
    return writer_result(out);
}

void actor_post(struct actor *actor, enum api_key key, int version, const void *request) {
    actor->sent_at = world_tick(actor->world);
    actor->sent_ms = world_now_ms(actor->world);
    if (!is_connected(actor)) return;
    world_trace(actor->world, "%s sends %s v%d", actor->name, api_type_find(key)->name, version);
    AUTO(writer) out = {0};
    connection_send(actor->connection, encode(actor, key, version, request, &out));
}

void actor_send(struct actor *actor, enum api_key key, int version, const void *request) {
    actor_post(actor, key, version, request);
    actor->sent_count++;
}

void actor_send_late(struct actor *actor, enum api_key key, int version, const void *request) {
    if (!is_connected(actor)) return;
    AUTO(writer) out = {0};
    connection_send_late(actor->world, encode(actor, key, version, request, &out),
                         actor_between(actor, 0, 100));
}

static void *decode(struct actor *actor, const struct api_type *api, int version,
                    struct bytes frame) {
    struct world *world = actor->world;
    uint32_t *trace = &world->outcome.trace;
    *trace = crc32c_extend(*trace + (uint32_t)world->sim->executor.now_us, frame);
    struct reader in = reader_of(frame);
    struct response_header header;
    struct error err;
    void *reply = arena_alloc(&actor->arena, 1, api->response->size);
    if (!message_decode(&response_header_type, api_response_header_version(api, version), &in,
                        &actor->arena, &header, &err) ||
        !message_decode(api->response, version, &in, &actor->arena, reply, &err)) {
        world_fail(world, "%s got a bad %s reply: %s", actor->name, api->name, err.text);
        return NULL;
    }
    EXPECT(world, header.correlation_id == actor->received_count++ && reader_left(&in) == 0,
           "%s got the wrong reply to its %s", actor->name, api->name);
    world_trace(world, "%s has its %s reply", actor->name, api->name);
    return reply;
}

void *actor_receive(struct actor *actor, enum api_key key, int version) {
    const struct api_type *api = api_type_find(key);
    int64_t due_us = actor->world->sim->executor.now_us + REPLY_WAIT_MS_MAX * 1000;
    while (is_connected(actor)) {
        struct bytes frame = connection_take_reply(actor->connection, &actor->arena);
        if (!bytes_is_null(frame)) return decode(actor, api, version, frame);
        if (wait_until(actor, due_us)) continue;
        EXPECT(actor->world, is_over(actor->world), "%s never got its %s reply", actor->name,
               api->name);
        connection_close(actor->connection);
    }
    return NULL;
}

void *actor_call(struct actor *actor, enum api_key key, int version, const void *request) {
    actor_send(actor, key, version, request);
    return actor_receive(actor, key, version);
}

bool actor_accepts(struct actor *actor, const char *what, int error) {
    if (error == KAFKA_NONE) return true;
    world_trace(actor->world, "%s: %s gave %s", actor->name, what, kafka_error_name(error));
    bool is_passing = error == KAFKA_COORDINATOR_LOAD_IN_PROGRESS ||
                      error == KAFKA_COORDINATOR_NOT_AVAILABLE || error == KAFKA_NOT_COORDINATOR ||
                      error == KAFKA_NOT_LEADER_OR_FOLLOWER ||
                      error == KAFKA_CONCURRENT_TRANSACTIONS ||
                      (error == KAFKA_STORAGE_ERROR &&
                       (actor->world->has_had_disk_faults || actor->world->has_had_bucket_faults));
    if (is_passing && (!actor->world->is_damaged || error != KAFKA_COORDINATOR_NOT_AVAILABLE))
        return false;
    world_note_report(actor->world, "%s: %s gave %s", actor->name, what, kafka_error_name(error));
    return false;
}
