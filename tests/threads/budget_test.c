#include "os/budget.h"

#include "support/live_host.h"
#include "support/test.h"

#include <stdatomic.h>

enum { LIMIT_BYTES = 1000, USER_COUNT = 12, ROUND_COUNT = 1000 };

struct user {
    struct task ask, granted;
    struct budget_claim claim;
    struct budget *budget;
    atomic_size_t *held_bytes;
    struct prng prng;
    int round;
    struct latch done;
};

static void ask(struct task *task) {
    struct user *user = CONTAINER_OF(task, struct user, ask);
    struct executor *executor = user->budget->executor;
    if (user->round++ == ROUND_COUNT) {
        executor_post(executor, &user->done.task);
        return;
    }
    size_t bytes = 1 + prng_index(&user->prng, LIMIT_BYTES + LIMIT_BYTES / 10);
    user->claim = (struct budget_claim){bytes, &user->granted};
    if (budget_acquire(user->budget, &user->claim)) {
        executor_post(executor, &user->granted);
    } else if (prng_chance(&user->prng, 30) && budget_cancel(user->budget, &user->claim)) {
        executor_post(executor, &user->ask);
    }
}

static void use(struct task *task) {
    struct user *user = CONTAINER_OF(task, struct user, granted);
    size_t others_bytes = atomic_fetch_add(user->held_bytes, user->claim.bytes);
    CHECK(others_bytes == 0 || others_bytes + user->claim.bytes <= LIMIT_BYTES);
    *user->held_bytes -= user->claim.bytes;
    CHECK(budget_used_bytes(user->budget) <= MAX(user->claim.bytes, LIMIT_BYTES));
    budget_release(user->budget, user->claim.bytes);
    executor_post(user->budget->executor, &user->ask);
}

static void contending_claims_all_end_and_never_pass_the_limit(void **state) {
    struct executor *executor = ((struct live_host *)*state)->host.executor;
    struct budget budget;
    budget_init(&budget, executor, LIMIT_BYTES);
    atomic_size_t held_bytes = 0;
    struct user users[USER_COUNT];
    for (int i = 0; i < USER_COUNT; i++) {
        users[i] = (struct user){.ask = task_on(i % 2, ask),
                                 .granted = task_on(i % 2, use),
                                 .budget = &budget,
                                 .held_bytes = &held_bytes,
                                 .prng = {test_seed() + (uint64_t)i}};
        latch_init(&users[i].done);
        executor_post(executor, &users[i].ask);
    }
    for (int i = 0; i < USER_COUNT; i++) latch_wait(&users[i].done);
    assert_int_equal(budget_used_bytes(&budget), 0);
    budget_deinit(&budget);
}

static void a_small_claim_waits_behind_a_large_one_until_that_is_withdrawn(void **state) {
    struct budget budget;
    budget_init(&budget, ((struct live_host *)*state)->host.executor, LIMIT_BYTES);
    struct latch granted;
    struct task never = {0};
    struct budget_claim large = {LIMIT_BYTES, &never};
    struct budget_claim small = {1, latch_init(&granted)};
    assert_int_equal(budget_acquire_share(&budget, LIMIT_BYTES, 4), LIMIT_BYTES / 4);
    require(!budget_acquire(&budget, &large) && !budget_acquire(&budget, &small));
    assert_int_equal(budget_acquire_share(&budget, LIMIT_BYTES, 1), 0);
    require(budget_cancel(&budget, &large));
    latch_wait(&granted);
    require(!budget_cancel(&budget, &small));
    budget_release(&budget, LIMIT_BYTES / 4 + 1);
    budget_deinit(&budget);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        live_host_test(contending_claims_all_end_and_never_pass_the_limit),
        live_host_test(a_small_claim_waits_behind_a_large_one_until_that_is_withdrawn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
