/* Members come and go with random subscriptions, and each target is checked against assignor.h. */
#include "group/assignor.h"
#include "support/test.h"

enum { TOPIC_COUNT = 5 };

struct trial {
    struct prng prng;
    struct shard shard;
    struct group *group;
    struct topic_facts topics[TOPIC_COUNT];
    bool is_mixed; /* Otherwise every member reads every topic. */
    int next_id;
};

static bool subscribes(const struct member *member, struct uuid topic_id) {
    ARRAY_EACH(topic, &member->topics) {
        if (uuid_equal(topic->id, topic_id)) return true;
    }
    return false;
}

static void add_member(struct trial *trial) {
    AUTO_FREE char *id = mem_format("%d", trial->next_id++);
    struct member *member = member_add(&trial->shard, trial->group, bytes_of(id));
    for (size_t i = 0; i < TOPIC_COUNT; i++) {
        if (trial->is_mixed && prng_chance(&trial->prng, 50)) continue;
        *ARRAY_PUSH(&member->topics) = trial->topics[i];
    }
}

static void remove_member(struct trial *trial) {
    struct member *member = trial->group->members;
    for (size_t i = prng_index(&trial->prng, group_member_count(trial->group)); i > 0; i--) {
        member = member->hh.next;
    }
    member_remove(&trial->shard, trial->group, member);
}

static void check_partition(const struct trial *trial, enum group_assignor assignor,
                            struct partition_key ref) {
    const struct member *owner = NULL;
    size_t least = SIZE_MAX;
    MAP_EACH(member, trial->group->members) {
        if (subscribes(member, ref.topic_id)) least = MIN(least, member->target.count);
        if (partition_set_find(&member->target, &ref) == NULL) continue;
        require(owner == NULL && subscribes(member, ref.topic_id));
        owner = member;
    }
    require((owner == NULL) == (least == SIZE_MAX));
    if (owner == NULL) return;
    if (assignor == ASSIGNOR_UNIFORM) require(owner->target.count <= least + 1);
    if (assignor == ASSIGNOR_RANGE && !trial->is_mixed) {
        /* Topics 0 and 1 have the same count. */
        struct partition_key twin = {trial->topics[1].id, ref.index};
        require(ref.topic_id.bytes[0] != 0 || partition_set_find(&owner->target, &twin) != NULL);
    }
}

static void assign_and_check(struct trial *trial, enum group_assignor assignor) {
    AUTO(arena) arena = {0};
    struct partition_set *targets = assignor_run(assignor, trial->group, &arena);
    MAP_EACH(member, trial->group->members) {
        size_t kept = partition_set_overlap(&member->target, targets);
        if (assignor == ASSIGNOR_UNIFORM && !trial->is_mixed) {
            require(kept == MIN(member->target.count, targets->count)); /* No needless move. */
        }
        partition_set_replace(&member->target, *targets++);
    }
    for (size_t i = 0; i < TOPIC_COUNT; i++) {
        for (int32_t index = 0; index < trial->topics[i].partition_count; index++) {
            check_partition(trial, assignor, (struct partition_key){trial->topics[i].id, index});
        }
    }
}

static void targets_are_complete_balanced_and_sticky(void **state) {
    struct prng seeds = {test_seed()};
    for (int round = 0; round < test_size(100, 5000); round++) {
        struct trial trial = {.prng = {prng_next(&seeds)}, .is_mixed = round % 2};
        trial.shard.config = &(struct group_config){0};
        trial.group = group_add(&trial.shard, bytes_of("g"));
        for (size_t i = 0; i < TOPIC_COUNT; i++) {
            trial.topics[i].id.bytes[0] = (uint8_t)i;
            trial.topics[i].partition_count = (int32_t)prng_between(&trial.prng, 1, 20);
        }
        trial.topics[1].partition_count = trial.topics[0].partition_count;
        for (int turn = 0; turn < 25; turn++) {
            if (trial.group->members != NULL && prng_chance(&trial.prng, 35)) {
                remove_member(&trial);
            } else {
                add_member(&trial);
            }
            assign_and_check(&trial, round % 4 < 2 ? ASSIGNOR_UNIFORM : ASSIGNOR_RANGE);
        }
        group_remove(&trial.shard, trial.group);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(targets_are_complete_balanced_and_sticky)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
