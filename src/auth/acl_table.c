#include "auth/acl_table.h"

#include "auth/address_range.h"
#include "base/arena.h"
#include "base/array.h"
#include "base/refcount.h"

#include <stdlib.h>

/* The ACLs of one pattern, which are neighbours, sorted by principal. */
struct run {
    struct bytes name;
    size_t start, end;
};

struct runs {
    ARRAY_FIELDS(struct run); /* Sorted by name. */
};

struct acl_table {
    struct refcount refs;
    struct arena arena;
    struct acls acls;
    const struct address_range **ranges; /* For each ACL. NULL unless its host is one. */
    struct runs literals[ACL_USER + 1], prefixes[ACL_USER + 1]; /* By resource type. */
    bool names_hosts;
};

static int compare_acls(const void *a, const void *b) {
    return acl_compare(a, b);
}

static struct bytes copy_unless_same(struct arena *arena, struct bytes text, struct bytes last) {
    return bytes_equal(text, last) ? last : arena_copy(arena, text);
}

static void add_next(struct acl_table *table, struct acl acl) {
    size_t index = table->acls.count;
    struct acl last = index > 0 ? table->acls.items[index - 1] : (struct acl){0};
    if (acl_compare(&acl, &last) == 0) return;
    acl.name = copy_unless_same(&table->arena, acl.name, last.name);
    acl.principal = copy_unless_same(&table->arena, acl.principal, last.principal);
    acl.host = copy_unless_same(&table->arena, acl.host, last.host);
    table->acls.items[table->acls.count++] = acl;

    struct address_range range;
    if (!bytes_equal(acl.host, ACL_WILDCARD) && address_range_parse(acl.host, &range)) {
        struct address_range *kept = ARENA_NEW(&table->arena, struct address_range);
        *kept = range;
        table->ranges[index] = kept;
        table->names_hosts = true;
    }
    struct runs *runs =
        &(acl.pattern == ACL_LITERAL ? table->literals : table->prefixes)[acl.resource];
    if (runs->count == 0 || !bytes_equal(runs->items[runs->count - 1].name, acl.name)) {
        *ARRAY_PUSH(runs) = (struct run){acl.name, index};
    }
    runs->items[runs->count - 1].end = index + 1;
}

struct acl_table *acl_table_new(struct acls acls) {
    struct acl_table *table = MEM_NEW(struct acl_table);
    refcount_init(&table->refs);
    struct acl *items = ARENA_ARRAY(&table->arena, struct acl, acls.count);
    mem_copy(items, acls.items, acls.count * sizeof *items);
    qsort(items, acls.count, sizeof *items, compare_acls);
    table->acls.items = items;
    table->ranges = ARENA_ARRAY(&table->arena, const struct address_range *, acls.count);
    for (size_t i = 0; i < acls.count; i++) add_next(table, items[i]);
    return table;
}

struct acl_table *acl_table_ref(struct acl_table *table) {
    refcount_add(&table->refs);
    return table;
}

void acl_table_unref(struct acl_table *table) {
    if (table == NULL || !refcount_drop(&table->refs)) return;
    for (size_t i = 0; i < COUNT_OF(table->literals); i++) {
        ARRAY_DEINIT(&table->literals[i]);
        ARRAY_DEINIT(&table->prefixes[i]);
    }
    arena_deinit(&table->arena);
    mem_free(table);
}

struct acls acl_table_all(const struct acl_table *table) {
    return table->acls;
}

bool acl_table_has(const struct acl_table *table, const struct acl *acl) {
    return bsearch(acl, table->acls.items, table->acls.count, sizeof *acl, compare_acls) != NULL;
}

bool acl_table_names_hosts(const struct acl_table *table) {
    return table->names_hosts;
}

/* The last run whose name is not after `name`, or NULL. */
static const struct run *find_floor(const struct runs *runs, struct bytes name) {
    size_t start = 0;
    for (size_t end = runs->count; start < end;) {
        size_t middle = start + (end - start) / 2;
        if (bytes_compare(runs->items[middle].name, name) <= 0) {
            start = middle + 1;
        } else {
            end = middle;
        }
    }
    return start == 0 ? NULL : &runs->items[start - 1];
}

static const struct run *find_run(const struct runs *runs, struct bytes name) {
    const struct run *run = find_floor(runs, name);
    return run != NULL && bytes_equal(run->name, name) ? run : NULL;
}

struct acls acl_table_narrow(const struct acl_table *table, const struct acl *filter) {
    if (filter->resource == ACL_ANY_RESOURCE || filter->pattern < ACL_LITERAL ||
        bytes_is_null(filter->name)) {
        return table->acls;
    }
    const struct runs *runs = filter->pattern == ACL_LITERAL ? table->literals : table->prefixes;
    const struct run *run = find_run(&runs[filter->resource], filter->name);
    if (run == NULL) return (struct acls){0};
    return (struct acls){table->acls.items + run->start, run->end - run->start};
}

/* What the runs that were looked at say to one question. */
struct tally {
    const struct acl_table *table;
    const struct acl_question *question;
    bool is_governed, is_allowed, is_denied;
    bool is_implied; /* Allowed only as what another operation implies. */
};

static bool implies(enum acl_operation allowed, enum acl_operation asked) {
    if (asked == ACL_DESCRIBE_CONFIGS) return allowed == ACL_ALTER_CONFIGS;
    return asked == ACL_DESCRIBE && (allowed == ACL_READ || allowed == ACL_WRITE ||
                                     allowed == ACL_DELETE || allowed == ACL_ALTER);
}

static bool host_matches(const struct tally *tally, size_t index) {
    const struct address_range *range = tally->table->ranges[index];
    if (range == NULL) return bytes_equal(tally->table->acls.items[index].host, ACL_WILDCARD);
    struct address_range address;
    return address_range_parse(bytes_of(tally->question->host), &address) &&
           address_range_holds(range, &address);
}

static void count_principal(struct tally *tally, const struct run *run, struct bytes principal) {
    const struct acl *acls = tally->table->acls.items;
    size_t index = run->start;
    for (size_t end = run->end; index < end;) {
        size_t middle = index + (end - index) / 2;
        if (bytes_compare(acls[middle].principal, principal) < 0) {
            index = middle + 1;
        } else {
            end = middle;
        }
    }
    for (; index < run->end && bytes_equal(acls[index].principal, principal); index++) {
        const struct acl *acl = &acls[index];
        enum acl_operation asked = tally->question->operation;
        bool is_named = acl->operation == asked || acl->operation == ACL_ALL;
        if (!(is_named || implies(acl->operation, asked)) || !host_matches(tally, index)) continue;
        if (acl->permission == ACL_DENY) {
            tally->is_denied |= is_named;
        } else {
            *(is_named ? &tally->is_allowed : &tally->is_implied) = true;
        }
    }
}

static void count_run(struct tally *tally, const struct run *run) {
    if (run == NULL) return;
    tally->is_governed = true;
    count_principal(tally, run, tally->question->principal);
    count_principal(tally, run, ACL_EVERYONE);
}

/* The floor of a name is its longest prefix in the table, or else shares all such prefixes. */
static void count_prefixes(struct tally *tally, struct bytes name) {
    const struct runs *runs = &tally->table->prefixes[tally->question->resource];
    for (const struct run *run; name.size > 0 && (run = find_floor(runs, name)) != NULL;) {
        size_t shared = 0;
        size_t most = MIN(name.size, run->name.size);
        while (shared < most && name.data[shared] == run->name.data[shared]) shared++;
        bool is_prefix = shared == run->name.size;
        if (is_prefix) count_run(tally, run);
        name.size = shared - is_prefix;
    }
}

enum acl_verdict acl_table_judge(const struct acl_table *table, const struct acl_question *question,
                                 struct bytes name) {
    struct tally tally = {table, question};
    const struct runs *literals = &table->literals[question->resource];
    count_run(&tally, find_run(literals, name));
    count_run(&tally, find_run(literals, ACL_WILDCARD));
    count_prefixes(&tally, name);
    if (!tally.is_governed) return ACL_UNGOVERNED;
    return !tally.is_denied && (tally.is_allowed || tally.is_implied) ? ACL_GRANTED : ACL_REFUSED;
}

static bool grants_one_of(const struct acl_table *table, const struct acl_question *question,
                          const struct runs *runs) {
    ARRAY_EACH(run, runs) {
        struct tally tally = {table, question};
        count_run(&tally, run);
        if (!tally.is_allowed) continue;
        count_prefixes(&tally, run->name);
        if (!tally.is_denied) return true;
    }
    return false;
}

bool acl_table_grants_some(const struct acl_table *table, const struct acl_question *question) {
    const struct runs *literals = &table->literals[question->resource];
    struct tally on_all = {table, question};
    count_run(&on_all, find_run(literals, ACL_WILDCARD));
    if (on_all.is_denied) return false;
    return on_all.is_allowed || grants_one_of(table, question, literals) ||
           grants_one_of(table, question, &table->prefixes[question->resource]);
}
