#include "os/process.h"

#include "base/metrics.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum {
    OPEN_FILES_USEFUL_MAX = 1 << 20,
    CORES_FOR_EACH_ARENA = 4,
};

/* Reads up to two numbers from the start of a small file. What is missing or no number is 0. */
static void read_numbers(const char *path, int64_t numbers[2]) {
    char text[128] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        if (read(fd, text, sizeof text - 1) < 0) text[0] = 0;
        close(fd);
    }
    char *rest = NULL;
    numbers[0] = strtoll(text, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static int64_t cores_of_quota(int64_t quota_us, int64_t period_us) {
    return quota_us > 0 && period_us > 0 ? (quota_us + period_us - 1) / period_us : INT64_MAX;
}

/* The process's group in the unified hierarchy, as "/a/b". Empty if there is none. */
static void read_control_group(char *out, size_t size) {
    out[0] = 0;
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (file == NULL) return;
    char line[512];
    while (fgets(line, sizeof line, file) != NULL) {
        line[strcspn(line, "\n")] = 0;
        if (strncmp(line, "0::", 3) == 0) snprintf(out, size, "%s", line + 3);
    }
    fclose(file);
}

static int64_t control_group_cores(void) {
    int64_t quota[2];
    int64_t period[2];
    read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota);
    read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", period);
    int64_t cores = cores_of_quota(quota[0], period[0]);

    char group[512];
    read_control_group(group, sizeof group);
    for (;;) { /* Any ancestor may set the quota. */
        AUTO_FREE char *path = mem_format("/sys/fs/cgroup%s/cpu.max", group);
        read_numbers(path, quota);
        cores = MIN(cores, cores_of_quota(quota[0], quota[1]));
        char *slash = strrchr(group, '/');
        if (slash == NULL) return cores;
        *slash = 0;
    }
}

int process_core_count(void) {
    cpu_set_t set;
    bool has_set = sched_getaffinity(0, sizeof set, &set) == 0;
    int64_t allowed = has_set ? CPU_COUNT(&set) : sysconf(_SC_NPROCESSORS_ONLN);
    int64_t quota = control_group_cores();
    return (int)MAX(MIN(allowed, quota), 1);
}

static struct rlimit open_files_limit(void) {
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    return limit;
}

size_t process_raise_open_files_max(void) {
    struct rlimit limit = open_files_limit();
    rlim_t wanted = MIN(limit.rlim_max, (rlim_t)OPEN_FILES_USEFUL_MAX);
    if (limit.rlim_cur >= wanted) return wanted;
    bool is_raised = setrlimit(RLIMIT_NOFILE, &(struct rlimit){wanted, limit.rlim_max}) == 0;
    return is_raised ? wanted : limit.rlim_cur;
}

void process_tune_allocator(void) {
#ifdef __GLIBC__
    /* Buffers are made on one thread and freed on another, so each further arena keeps a peak of
     * its own. Mapping a buffer afresh costs more in page faults than all the work done on it;
     * but the holes that huge ones leave in the heap would soon pass the memory budget. */
    mallopt(M_ARENA_MAX, (process_core_count() + CORES_FOR_EACH_ARENA - 1) / CORES_FOR_EACH_ARENA);
    mallopt(M_MMAP_THRESHOLD, 12 * MIB);
    mallopt(M_TRIM_THRESHOLD, 64 * MIB);
#endif
}

void process_release_memory(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static int count_open_files(void) {
    DIR *dir = opendir("/proc/self/fd");
    if (dir == NULL) return 0;
    int count = -1; /* The listing's own. */
    for (struct dirent *entry = readdir(dir); entry != NULL; entry = readdir(dir)) {
        count += entry->d_name[0] != '.';
    }
    closedir(dir);
    return count;
}

void process_restart(char *const *arguments) {
    /* Libraries open some descriptors without O_CLOEXEC. */
    (void)close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
    char path[PATH_MAX] = "";
    /* By its name if it can, so that the process keeps that. The file may have been replaced. */
    if (readlink("/proc/self/exe", path, sizeof path - 1) > 0) execv(path, arguments);
    execv("/proc/self/exe", arguments);
}

int64_t process_cpu_us(void) {
    struct timespec used;
    CHECK(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0);
    return (int64_t)used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

/* So that a dashboard can show restarts. It is within a few milliseconds of the exec. */
static double start_wall_s;

__attribute__((constructor)) static void note_start(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    start_wall_s = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int64_t process_resident_bytes(void) {
    int64_t pages[2];
    read_numbers("/proc/self/statm", pages);
    return pages[1] * sysconf(_SC_PAGESIZE);
}

void process_write_metrics(struct writer *page) {
    metrics_counter(page, "process_cpu_seconds_total", "User and system CPU time.",
                    (double)process_cpu_us() / 1e6);
    metrics_gauge(page, "process_resident_memory_bytes", "Resident memory.",
                  (double)process_resident_bytes());
    metrics_gauge(page, "process_start_time_seconds", "When it started, since the Unix epoch.",
                  start_wall_s);
    metrics_gauge(page, "process_open_fds", "Open file descriptors.", count_open_files());
    metrics_gauge(page, "process_max_fds", "The limit on open file descriptors.",
                  (double)open_files_limit().rlim_cur);
}
