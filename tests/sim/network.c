#include "sim/network.h"

#include "base/mutex.h"

enum { POLL_US_MIN = 200, POLL_US_MAX = 10000, RESET_MS_MAX = 300 };

struct sim_port {
    struct network base;
    struct sim_network *network;
    const struct sim_link *link;
    struct network_receiver *receiver; /* NULL unless it listens. */
    int visit_count;                   /* Of those that it has yet to answer. */
    uint64_t cut_counts[SIM_PORT_COUNT];
};

/* The caller and the callee each hold it until they have done with it. */
struct visit {
    struct network_visit base;
    struct sim_port *callee;
    struct task arrival;
    int holder_count;
    bool has_ended, is_answered;
};

struct operation {
    struct task task;
    struct sim_port *caller;
    struct network_call *call;
    uint64_t cut_count;
    bool is_heard; /* It was sent before any crash. */
};

static struct sim_port *self(struct network *base) {
    return CONTAINER_OF(base, struct sim_port, base);
}

static bool has_crashed(const struct sim_port *port) {
    return port->link->from->has_crashed;
}

static void let_go(struct visit *visit) {
    if (--visit->holder_count > 0) return;
    bytes_free(&visit->base.request);
    writer_deinit(&visit->base.reply);
    mem_free(visit);
}

static void end_visit(struct visit *visit, bool is_answered) {
    visit->callee->visit_count--;
    visit->has_ended = true;
    visit->is_answered = is_answered;
    let_go(visit);
}

static void answer(struct network *base, struct network_visit *visit) {
    struct sim_port *port = self(base);
    end_visit(CONTAINER_OF(visit, struct visit, base), !has_crashed(port) && !port->link->is_cut);
}

static void arrive(struct task *task) {
    struct visit *visit = CONTAINER_OF(task, struct visit, arrival);
    struct network_receiver *receiver = visit->callee->receiver;
    if (receiver == NULL || has_crashed(visit->callee)) {
        end_visit(visit, false);
    } else {
        receiver->receive(receiver, &visit->base);
    }
}

static void await_end(const struct operation *operation, const struct visit *visit) {
    const struct sim_port *caller = operation->caller;
    struct clock *clock = caller->link->from->host.clock;
    int64_t end_ms = clock_now_ms(clock) + operation->call->timeout_ms;
    for (int64_t us = POLL_US_MIN; !visit->has_ended; us = MIN(us * 2, POLL_US_MAX)) {
        bool is_cut = caller->cut_counts[operation->call->port] != operation->cut_count;
        if (is_cut || has_crashed(caller) || caller->link->is_cut) return;
        if (clock_now_ms(clock) >= end_ms) return;
        clock_sleep_us(clock, us);
    }
}

static bool exchange(const struct operation *operation) {
    struct sim_network *network = operation->caller->network;
    const struct sim_link *link = operation->caller->link;
    struct network_call *call = operation->call;
    if (!operation->is_heard || !sim_link_carry(link, &network->faults, &network->prng))
        return false;
    struct sim_port *callee = network->ports[call->port];
    if (callee == NULL || callee->receiver == NULL || callee->link->is_cut) return false;
    struct visit *visit = MEM_NEW(struct visit);
    *visit = (struct visit){{bytes_copy(call->request)}, callee, task_on(0, arrive), 2};
    callee->visit_count++;
    executor_post(callee->link->from->host.executor, &visit->arrival);
    await_end(operation, visit);
    bool has_reply = visit->is_answered && sim_link_carry(link, &network->faults, &network->prng);
    if (has_reply) call->reply = TAKE(visit->base.reply);
    network->lost_reply_count += !has_reply;
    let_go(visit);
    return has_reply;
}

static void run(struct task *task) {
    AUTO_FREE struct operation *operation = CONTAINER_OF(task, struct operation, task);
    struct network_call *call = operation->call;
    struct host host = operation->caller->link->from->host;
    struct prng *prng = &operation->caller->network->prng;
    call->error.code = ERR_NONE;
    if (!exchange(operation)) {
        clock_sleep_us(host.clock,
                       prng_between(prng, 0, RESET_MS_MAX * 1000 >> prng_index(prng, 8)));
        error_fill(&call->error, ERR_UNAVAILABLE, "the connection was reset");
    }
    executor_post(host.executor, call->done);
}

static void call(struct network *base, struct network_call *call) {
    mutex_check_none_held();
    struct sim_port *port = self(base);
    struct operation *operation = MEM_NEW(struct operation);
    *operation = (struct operation){{run, TASK_ON_WORKER, .is_urgent = true},
                                    port,
                                    call,
                                    port->cut_counts[call->port],
                                    !has_crashed(port)};
    call->reply = (struct writer){0};
    port->network->call_count++;
    executor_post(port->link->from->host.executor, &operation->task);
}

static bool start(struct network *base, struct bytes secret, struct network_receiver *receiver,
                  struct error *err) {
    self(base)->receiver = receiver;
    return true;
}

static void cut(struct network *base, const char *host, int port) {
    self(base)->cut_counts[port]++;
}

static void close_port(struct network *base) {
    struct sim_port *port = self(base);
    port->receiver = NULL;
    while (port->visit_count > 0) clock_sleep_us(port->link->from->host.clock, POLL_US_MIN);
    port->network->ports[base->port] = NULL;
    mem_free(port);
}

struct network *sim_network_open(struct sim_network *network, const struct sim_link *link,
                                 int port) {
    static const struct network_functions functions = {start, call, answer, cut, close_port};
    CHECK(network->ports[port] == NULL);
    network->ports[port] = MEM_NEW(struct sim_port);
    *network->ports[port] = (struct sim_port){{&functions, port}, network, link};
    return &network->ports[port]->base;
}
