/* Hash tables: uthash, with our allocator and a hash that clients cannot predict. Include this,
 * never uthash.h. Iteration is in order of insertion, so the seed changes no behaviour. */
#pragma once

#include "base/mem.h"

unsigned map_hash(const void *key, size_t size);

#define uthash_malloc(size) mem_alloc_raw(size)
#define uthash_free(memory, size) mem_free(memory)
#define HASH_FUNCTION(key, size, hash) ((hash) = map_hash(key, size))

#include <uthash.h>

/* The same for keys of fixed size and no padding, in a struct whose handle is named `hh`. */
#define MAP_FIND(table, key_pointer, out)                                                          \
    HASH_FIND(hh, table, key_pointer, sizeof *(key_pointer), out)
#define MAP_ADD(table, field, item) HASH_ADD(hh, table, field, sizeof((item)->field), item)

/* `each` points at each item in turn. The body may remove that item, and no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): `each` is declared here.
#define MAP_EACH(each, table)                                                                      \
    for (__typeof__(*(table)) *each = (table), *each##_next = NULL;                                \
         each != NULL && (each##_next = each->hh.next, true); each = each##_next)
// NOLINTEND(bugprone-macro-parentheses)
