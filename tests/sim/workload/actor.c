#include "sim/workload/actor.h"

#include "api/routes.h"
#include "base/crc32c.h"
#include "sim/fiber.h"
#include "sim/workload/steering.h"

enum { REPLY_WAIT_MS_MAX = 30000, FENCE_CHECK_US = 50000 };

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

static void open_connection(struct actor *actor, struct machine *machine) {
    connection_open(actor->world, machine, &actor->connection, on_connection_change, actor);
}

bool actor_connect(struct actor *actor) {
    struct world *world = actor->world;
    if (actor->received_count != actor->sent_count) connection_close(actor->connection);
    while (!is_over(world) && !is_connected(actor)) {
        struct machine *machine = actor->connection == NULL ? steering_find_any(actor) : NULL;
        if (machine == NULL) {
            actor_wait(actor);
        } else {
            open_connection(actor, machine);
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
    actor->has_posted = false;
    actor_sleep(actor, actor_between(actor, 0, actor->pause_ms_max));
    return actor_connect(actor) && actor->world->phase < PHASE_ENDING;
}

bool actor_borrow_broker(struct actor *actor) {
    actor->borrowed = steering_find_controller(actor);
    if (actor->borrowed != NULL) actor->borrowed->borrow_count++;
    return actor->borrowed != NULL;
}

void actor_return_broker(struct actor *actor) {
    TAKE(actor->borrowed)->borrow_count--;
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

static void steer(struct actor *actor, enum api_key key, const void *request) {
    struct world *world = actor->world;
    bool is_idle = actor->sent_count == actor->received_count && !actor->has_posted;
    if (!world->plan.is_cluster || !is_connected(actor) || !is_idle) return;
    struct machine *machine = steering_find_for(actor, key, request);
    if (machine == NULL) {
        connection_close(actor->connection);
    } else if (machine != actor->connection->machine) {
        connection_abandon(actor->connection);
        open_connection(actor, machine);
    }
}

static void transmit(struct actor *actor, enum api_key key, int version, const void *request) {
    struct world *world = actor->world;
    steer(actor, key, request);
    actor->sent_at = world_tick(world);
    actor->sent_ms = world_now_ms(world);
    if (!is_connected(actor)) return;
    const struct machine *machine = actor->connection->machine;
    world->outcome.tallies.requests++;
    world_trace(world, "%s sends %s v%d to machine %td", actor->name, api_type_find(key)->name,
                version, machine - world->machines);
    world->outcome.cluster.calls_to_fenced_brokers += machine_is_fenced(world, machine);
    AUTO(writer) out = {0};
    connection_send(actor->connection, encode(actor, key, version, request, &out));
}

void actor_post(struct actor *actor, enum api_key key, int version, const void *request) {
    transmit(actor, key, version, request);
    actor->has_posted = true;
}

void actor_send(struct actor *actor, enum api_key key, int version, const void *request) {
    transmit(actor, key, version, request);
    actor->sent_count++;
}

void actor_send_late(struct actor *actor, enum api_key key, int version, const void *request) {
    steer(actor, key, request);
    if (!is_connected(actor)) return;
    AUTO(writer) out = {0};
    connection_send_late(actor->world, actor->connection->machine,
                         encode(actor, key, version, request, &out), actor_between(actor, 0, 100));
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

/* Some give up on a broker that is fenced and go on elsewhere, so that its late answers to the
 * others are out of date. False once the time has come. */
static bool await_reply(struct actor *actor, int64_t due_us) {
    struct world *world = actor->world;
    if (!world->plan.is_cluster) return wait_until(actor, due_us);
    if (machine_is_fenced(world, actor->connection->machine) && actor_chance(actor, 30)) {
        connection_abandon(actor->connection);
        return true;
    }
    return wait_until(actor, MIN(due_us, world->sim->executor.now_us + FENCE_CHECK_US));
}

void *actor_receive(struct actor *actor, enum api_key key, int version) {
    const struct api_type *api = api_type_find(key);
    int64_t due_us = actor->world->sim->executor.now_us + REPLY_WAIT_MS_MAX * 1000;
    while (is_connected(actor)) {
        struct bytes frame = connection_take_reply(actor->connection, &actor->arena);
        if (!bytes_is_null(frame)) return decode(actor, api, version, frame);
        if (await_reply(actor, due_us)) continue;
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

/* A broker may not have heard of a new topic yet. */
static bool is_passing_in_cluster(int error) {
    return error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION || error == KAFKA_UNKNOWN_TOPIC_ID ||
           error == KAFKA_STORAGE_ERROR;
}

bool actor_accepts(struct actor *actor, const char *what, int error) {
    if (error == KAFKA_NONE) return true;
    world_trace(actor->world, "%s: %s gave %s", actor->name, what, kafka_error_name(error));
    bool is_passing = error == KAFKA_COORDINATOR_LOAD_IN_PROGRESS ||
                      error == KAFKA_COORDINATOR_NOT_AVAILABLE || error == KAFKA_NOT_COORDINATOR ||
                      error == KAFKA_NOT_LEADER_OR_FOLLOWER ||
                      error == KAFKA_CONCURRENT_TRANSACTIONS ||
                      (actor->world->plan.is_cluster && is_passing_in_cluster(error)) ||
                      (error == KAFKA_STORAGE_ERROR &&
                       (actor->world->has_had_disk_faults || actor->world->has_had_bucket_faults));
    if (is_passing && (!actor->world->is_damaged || error != KAFKA_COORDINATOR_NOT_AVAILABLE))
        return false;
    world_note_report(actor->world, "%s: %s gave %s", actor->name, what, kafka_error_name(error));
    return false;
}
