#include "cluster/etcd_plan.h"

#include "os/wait.h"

void etcd_plan_cleanup(struct etcd_plan *plan) {
    ARRAY_DEINIT(&plan->conditions);
    ARRAY_DEINIT(&plan->then);
    ARRAY_DEINIT(&plan->otherwise);
    arena_deinit(&plan->arena);
    *plan = (struct etcd_plan){0};
}

static const char *keep(struct etcd_plan *plan, const char *text) {
    return (const char *)arena_copy(&plan->arena, bytes_of(text)).data;
}

void plan_require(struct etcd_plan *plan, enum etcd_test test, const char *key,
                  struct bytes value) {
    *ARRAY_PUSH(&plan->conditions) =
        (struct etcd_condition){test, keep(plan, key), arena_copy(&plan->arena, value)};
}

static struct etcd_operation *add(struct etcd_plan *plan, struct etcd_steps *steps,
                                  enum etcd_action action, const char *key, const char *end) {
    struct etcd_operation *operation = ARRAY_PUSH(steps);
    *operation = (struct etcd_operation){action, keep(plan, key), .end = keep(plan, end)};
    return operation;
}

struct etcd_operation *plan_put(struct etcd_plan *plan, const char *key, struct bytes value) {
    struct etcd_operation *operation = add(plan, &plan->then, ETCD_PUT, key, NULL);
    operation->value = arena_copy(&plan->arena, value);
    return operation;
}

struct etcd_operation *plan_get(struct etcd_plan *plan, const char *key) {
    return add(plan, &plan->then, ETCD_GET, key, NULL);
}

struct etcd_operation *plan_get_folder(struct etcd_plan *plan, const char *folder) {
    return add(plan, &plan->then, ETCD_GET, folder, FOLDER_END(folder));
}

void plan_delete(struct etcd_plan *plan, const char *key, const char *end) {
    add(plan, &plan->then, ETCD_DELETE, key, end);
}

void plan_get_otherwise(struct etcd_plan *plan, const char *key) {
    add(plan, &plan->otherwise, ETCD_GET, key, NULL);
}

const char *operation_text(const struct etcd_operation *operation) {
    return operation->pairs.count == 0 ? NULL : (const char *)operation->pairs.items[0].value.data;
}

bool operation_number(const struct etcd_operation *operation, uint64_t *out, struct error *err) {
    const char *text = operation_text(operation);
    *out = 0;
    return text == NULL || key_parse(text, "", out) ||
           error_set(err, ERR_DAMAGED, "the key %s in etcd holds no number", operation->key);
}

struct etcd_request *plan_request(struct etcd_plan *plan) {
    CHECK(plan->conditions.count <= ETCD_OPERATION_COUNT_MAX);
    CHECK(plan->then.count <= ETCD_OPERATION_COUNT_MAX);
    plan->txn = (struct etcd_txn){{plan->conditions.items, plan->conditions.count},
                                  {plan->then.items, plan->then.count},
                                  {plan->otherwise.items, plan->otherwise.count}};
    plan->request = (struct etcd_request){ETCD_TXN, .arena = &plan->arena, .txn = &plan->txn};
    return &plan->request;
}

bool etcd_run(struct host host, struct etcd *etcd, struct etcd_request *request,
              struct error *err) {
    struct wait wait;
    request->done = wait_task(&wait);
    etcd_submit(etcd, request);
    wait_for(&wait, host.clock);
    request->done = NULL;
    if (request->error.code != ERR_NONE) *err = request->error;
    return request->error.code == ERR_NONE;
}

bool plan_run(struct etcd_plan *plan, struct host host, struct etcd *etcd, struct error *err) {
    return etcd_run(host, etcd, plan_request(plan), err);
}

bool etcd_scan_next(struct etcd_scan *scan, struct error *err) {
    if (scan->has_ended) return false;
    /* No key of ours has a character below this one. */
    AUTO_FREE char *from = scan->page.count == 0
                               ? mem_strdup(scan->key)
                               : mem_format("%s\x01", scan->page.items[scan->page.count - 1].key);
    etcd_plan_cleanup(&scan->plan);
    struct etcd_operation *get = add(&scan->plan, &scan->plan.then, ETCD_GET, from, scan->end);
    get->limit = scan->page_count_max;
    get->revision = scan->revision;
    scan->has_failed = !plan_run(&scan->plan, scan->host, scan->etcd, err);
    scan->has_ended = scan->has_failed || !get->has_more;
    scan->page = scan->has_failed ? (struct etcd_pairs){0} : get->pairs;
    if (scan->revision == 0) scan->revision = scan->plan.request.revision;
    return scan->page.count > 0;
}

void etcd_scan_cleanup(struct etcd_scan *scan) {
    etcd_plan_cleanup(&scan->plan);
}
