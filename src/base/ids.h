/* Sorts and searches arrays of 64-bit ids. An empty one may be NULL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void ids_sort(uint64_t *ids, size_t count);
bool ids_have(const uint64_t *sorted, size_t count, uint64_t id);
