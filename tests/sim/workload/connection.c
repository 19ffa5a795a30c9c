#include "sim/workload/connection.h"

#include "base/reader.h"

static struct connection *connection_of(struct link *link) {
    return CONTAINER_OF(link, struct connection, link);
}

static void request_pump(void *context) {
    struct connection *connection = context;
    if (connection->pump.link.is_listed) return;
    executor_post(connection->machine->sim->host.executor, &connection->pump);
}

static void notify(struct connection *connection) {
    if (connection->on_change != NULL) connection->on_change(connection->context);
}

static void push_frames(struct connection *connection) {
    struct writer *outgoing = &connection->outgoing;
    while (connection->outgoing_pos < outgoing->size && pipeline_has_room(connection->pipeline)) {
        struct reader in = reader_of(bytes_from(writer_result(outgoing), connection->outgoing_pos));
        size_t size = reader_u32(&in);
        struct bytes frame = reader_bytes(&in, size);
        connection->outgoing_pos += in.pos;
        pipeline_push_copy(connection->pipeline, frame);
        if (prng_chance(&connection->world->prng, 30)) {
            request_pump(connection);
            return;
        }
    }
    if (connection->outgoing_pos < outgoing->size) return;
    writer_clear(outgoing);
    connection->outgoing_pos = 0;
}

static void pull_replies(struct connection *connection) {
    struct iovec pieces[8];
    size_t count = pipeline_gather(connection->pipeline, pieces, COUNT_OF(pieces));
    if (count == 0) return;
    struct prng *prng = &connection->world->prng;
    size_t room = prng_chance(prng, 20) ? (size_t)prng_between(prng, 1, 4096) : SIZE_MAX;
    size_t taken = 0;
    for (size_t i = 0; i < count; i++) {
        size_t size = MIN(pieces[i].iov_len, room - taken);
        writer_bytes(&connection->incoming, bytes_at(pieces[i].iov_base, size));
        taken += size;
    }
    pipeline_consume(connection->pipeline, taken);
    request_pump(connection);
    notify(connection);
}

static void pump(struct task *task) {
    struct connection *connection = CONTAINER_OF(task, struct connection, pump);
    struct world *world = connection->world;
    struct sim_host *sim = connection->machine->sim;
    if (connection->pipeline == NULL) return;
    if (connection->is_closing || sim->has_crashed) {
        connection->is_closing = true;
        executor_cancel_timer(sim->host.executor, &connection->delay);
        pipeline_close(TAKE(connection->pipeline), &connection->closed);
        return;
    }
    if (connection->delay.due_us > sim->executor.now_us) {
        executor_set_timer(sim->host.executor, &connection->delay, connection->delay.due_us);
        return;
    }
    if (connection->machine->access == ACCESS_NONE) pipeline_hurry(connection->pipeline);
    push_frames(connection);
    pull_replies(connection);
    const char *failure = pipeline_failure(connection->pipeline);
    if (failure != NULL) world_trace(world, "the broker hangs up: %s", failure);
    if (failure != NULL || (connection->owner == NULL && pipeline_is_idle(connection->pipeline))) {
        connection_close(connection);
    }
}

static void on_delay(struct task *task) {
    request_pump(CONTAINER_OF(task, struct connection, delay.task));
}

static void on_closed(struct task *task) {
    struct connection *connection = CONTAINER_OF(task, struct connection, closed);
    if (connection->pump.link.is_listed) {
        executor_post(connection->machine->sim->host.executor, task);
        return;
    }
    if (connection->owner != NULL) *connection->owner = NULL;
    notify(connection);
    list_remove(&connection->world->connections, &connection->link);
    connection->machine->connection_count--;
    writer_deinit(&connection->outgoing);
    writer_deinit(&connection->incoming);
    mem_free(connection);
}

static struct connection *connection_new(struct world *world, struct machine *machine) {
    int loop = (int)prng_index(&world->prng, (size_t)machine->sim->host.executor->loop_count);
    struct connection *connection = MEM_NEW(struct connection);
    *connection = (struct connection){
        .opened_at = world_tick(world),
        .world = world,
        .machine = machine,
        .pump = task_on(loop, pump),
        .closed = task_on(loop, on_closed),
        .delay.task = task_on(loop, on_delay),
    };
    connection->pipeline = pipeline_new(&(struct pipeline_options){
        .dispatcher = broker_dispatcher(machine->broker),
        .loop = loop,
        .peer = {"127.0.0.1", 50000, "127.0.0.1", 9092},
        .on_change = request_pump,
        .context = connection,
    });
    machine->connection_count++;
    list_append(&world->connections, &connection->link);
    return connection;
}

void connection_open(struct world *world, struct machine *machine, struct connection **owner,
                     void (*on_change)(void *), void *context) {
    struct connection *connection = *owner = connection_new(world, machine);
    connection->owner = owner;
    connection->on_change = on_change;
    connection->context = context;
}

void connection_send(struct connection *connection, struct bytes frame) {
    writer_u32(&connection->outgoing, (uint32_t)frame.size);
    writer_bytes(&connection->outgoing, frame);
    request_pump(connection);
}

void connection_send_late(struct world *world, struct machine *machine, struct bytes frame,
                          int64_t delay_ms) {
    if (machine->access != ACCESS_ALL) return;
    struct connection *connection = connection_new(world, machine);
    connection->delay.due_us = machine->sim->executor.now_us + delay_ms * 1000;
    connection_send(connection, frame);
}

struct bytes connection_take_reply(struct connection *connection, struct arena *arena) {
    struct writer *incoming = &connection->incoming;
    struct reader in = reader_of(bytes_at(incoming->data, incoming->size));
    size_t size = reader_u32(&in);
    struct bytes reply = reader_bytes(&in, size);
    if (!reader_ok(&in)) return (struct bytes){0};
    reply = arena_copy(arena, reply);
    memmove(incoming->data, incoming->data + in.pos, reader_left(&in));
    incoming->size -= in.pos;
    return reply;
}

void connection_close(struct connection *connection) {
    if (connection == NULL || connection->is_closing) return;
    connection->is_closing = true;
    request_pump(connection);
}

void connections_close_all(struct world *world) {
    LIST_EACH(link, &world->connections) connection_close(connection_of(link));
}

void connections_close_to(struct world *world, const struct machine *machine) {
    LIST_EACH(link, &world->connections) {
        if (connection_of(link)->machine == machine) connection_close(connection_of(link));
    }
}

void connection_abandon(struct connection *connection) {
    connection_close(connection);
    *TAKE(connection->owner) = NULL;
    connection->on_change = NULL;
}

void connections_hurry(struct world *world) {
    CHECK(world->machines->access == ACCESS_NONE);
    LIST_EACH(link, &world->connections) request_pump(connection_of(link));
}

bool connections_predate(const struct world *world, uint64_t at) {
    return world->connections.first != NULL &&
           connection_of(world->connections.first)->opened_at < at;
}
