/* The table's searches against a plain reading of every ACL. */
#include "auth/acl_table.h"

#include "auth/address_range.h"
#include "base/arena.h"
#include "base/array.h"
#include "support/test.h"

#define PICK(prng, choices) (choices)[prng_index(prng, COUNT_OF(choices))]

static const char *const principals[] = {"User:a", "User:ab", "User:*"};
static const enum acl_operation operations[] = {ACL_READ, ACL_WRITE, ACL_DESCRIBE,
                                                ACL_ALTER_CONFIGS, ACL_DESCRIBE_CONFIGS};

static struct bytes random_name(struct prng *prng, struct arena *arena) {
    size_t size = 1 + prng_index(prng, 4);
    char *name = arena_alloc(arena, size, 1);
    for (size_t i = 0; i < size; i++) name[i] = "aab*"[prng_index(prng, 4)];
    return bytes_at(name, size);
}

static struct acl random_acl(struct prng *prng, struct arena *arena) {
    struct acl acl = {.name = random_name(prng, arena)};
    acl.resource = prng_index(prng, 4) ? ACL_TOPIC : ACL_GROUP;
    acl.pattern = prng_index(prng, 2) ? ACL_LITERAL : ACL_PREFIXED;
    acl.principal = bytes_of(PICK(prng, principals));
    acl.host = bytes_of(prng_index(prng, 4) ? "*" : "10.0.0.1");
    acl.operation = prng_index(prng, 8) ? PICK(prng, operations) : ACL_ALL;
    acl.permission = prng_index(prng, 4) ? ACL_ALLOW : ACL_DENY;
    return acl;
}

static enum acl_verdict judge_plainly(struct acls acls, const struct acl_question *question,
                                      struct bytes name) {
    struct acl filter = {question->resource, ACL_MATCH, name, .operation = ACL_ANY_OPERATION,
                         .permission = ACL_ANY_PERMISSION};
    enum acl_verdict verdict = ACL_UNGOVERNED;
    ARRAY_EACH(acl, &acls) {
        if (!acl_passes(acl, &filter)) continue;
        if (verdict == ACL_UNGOVERNED) verdict = ACL_REFUSED;
        if ((!bytes_equal(acl->principal, question->principal) &&
             !bytes_equal(acl->principal, ACL_EVERYONE)) ||
            (acl->host.size > 1 && !bytes_equal(acl->host, bytes_of(question->host)))) {
            continue;
        }
        bool is_named = acl->operation == ACL_ALL || acl->operation == question->operation;
        bool is_implied =
            (question->operation == ACL_DESCRIBE && acl->operation <= ACL_WRITE) ||
            (question->operation == ACL_DESCRIBE_CONFIGS && acl->operation == ACL_ALTER_CONFIGS);
        if (acl->permission == ACL_DENY && is_named) return ACL_REFUSED;
        if (acl->permission == ACL_ALLOW && (is_named || is_implied)) verdict = ACL_GRANTED;
    }
    return verdict;
}

/* If any name is granted, then so is an ACL's own name, or one that only an ACL's prefix has. */
static bool grants_some_plainly(struct acls acls, const struct acl_question *question,
                                struct arena *arena) {
    ARRAY_EACH(acl, &acls) {
        const char *longer = arena_format(arena, "%.*sz", (int)acl->name.size, acl->name.data);
        if (judge_plainly(acls, question, acl->name) == ACL_GRANTED ||
            judge_plainly(acls, question, bytes_of(longer)) == ACL_GRANTED) {
            return true;
        }
    }
    return false;
}

static void judgements_agree_with_reading_every_acl(void **state) {
    struct prng prng = {test_seed()};
    int verdict_counts[3] = {0};
    for (int round = 0; round < 500; round++) {
        AUTO(arena) arena = {0};
        size_t count = prng_index(&prng, 40);
        struct acls acls = {ARENA_ARRAY(&arena, struct acl, count), count};
        ARRAY_EACH(acl, &acls) *acl = random_acl(&prng, &arena);
        AUTO(acl_table) *table = acl_table_new(acls);
        ARRAY_EACH(acl, &acls) require(acl_table_has(table, acl));
        for (int i = 0; i < 40; i++) {
            struct acl_question question = {.resource = ACL_TOPIC};
            question.principal = bytes_of(principals[prng_index(&prng, 2)]);
            question.host = prng_index(&prng, 2) ? "10.0.0.1" : "10.0.0.2";
            question.operation = PICK(&prng, operations);
            struct bytes name = random_name(&prng, &arena);
            enum acl_verdict verdict = acl_table_judge(table, &question, name);
            assert_int_equal(verdict, judge_plainly(acls, &question, name));
            verdict_counts[verdict]++;
            if (question.operation != ACL_WRITE) continue;
            assert_int_equal(acl_table_grants_some(table, &question),
                             grants_some_plainly(acls, &question, &arena));
        }
    }
    for (int i = 0; i < 3; i++) require(verdict_counts[i] > 1000);
}

static bool holds(const char *range_text, const char *address_text) {
    struct address_range range;
    struct address_range address;
    require(address_range_parse(bytes_of(range_text), &range));
    require(address_range_parse(bytes_of(address_text), &address));
    return address_range_holds(&range, &address);
}

static void a_range_holds_the_addresses_of_its_family_and_prefix(void **state) {
    require(holds("0:0:0:0:0:0:0:1", "::1") && !holds("::1", "::2"));
    require(holds("fe80::/10", "febf::1") && !holds("fe80::/10", "fec0::1"));
    require(holds("0.0.0.0/0", "9.9.9.9") && !holds("0.0.0.0/0", "::1"));
    require(holds("::/0", "::1") && !holds("::/0", "9.9.9.9"));
    require(holds("10.1.2.3/23", "10.1.3.255") && !holds("10.1.2.3/23", "10.1.4.0"));
    const char *const bad[] = {"", "/8", "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/-1", "::/129", "h"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        require(!address_range_parse(bytes_of(bad[i]), &(struct address_range){0}));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(judgements_agree_with_reading_every_acl),
        cmocka_unit_test(a_range_holds_the_addresses_of_its_family_and_prefix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
