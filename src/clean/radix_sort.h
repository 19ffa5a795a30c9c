/* Sorts items of one or RUN_WIDE_WORDS words in place, word by word. */
#pragma once

#include "clean/run.h"

void radix_sort(uint64_t *items, size_t count, size_t item_words, struct pace *pace);
