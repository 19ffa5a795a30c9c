/* What this process may use of the machine, and what it does use. */
#pragma once

#include "base/writer.h"

/* By its CPU affinity and its control group's quota. At least 1. */
int process_core_count(void);

/* Raises the soft limit on open files as far as is allowed and useful. Returns the limit. */
size_t process_raise_open_files_max(void);

/* Makes the allocator keep large buffers for reuse. Call it before any thread starts. */
void process_tune_allocator(void);

/* Gives free memory back to the system. It may take milliseconds. */
void process_release_memory(void);

/* Replaces the process with a new run of its own program. It returns only if that fails. */
void process_restart(char *const *arguments);

/* User and system time so far, of all threads. */
int64_t process_cpu_us(void);

int64_t process_resident_bytes(void);

/* The `process_` metrics that Prometheus's own clients give. */
void process_write_metrics(struct writer *page);
