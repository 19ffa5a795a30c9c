/* Drives an s3:// bucket for the Python tests: `bucket_probe URL [SETTING=VALUE]...`. It reads a
 * command a line, and answers each with a line: "ok" and any results, or an error's kind and text.
 *
 *     put KEY FILE [SIZE]    A SIZE past the file's end makes the source fail.
 *     get KEY POS SIZE FILE  Gives the number of bytes read.
 *     list FOLDER/ [AFTER]   "/" is the top. Gives "more" or "end", and the keys.
 *     delete KEY...
 *     skew MS                Moves the calendar's clock.
 *     metrics                Gives the page, with tabs for its line breaks.
 *
 * SIGUSR1 cancels all requests. */
#include "bucket/s3/s3_bucket.h"
#include "catalog/settings.h"
#include "os/latch.h"
#include "os/real_host.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct file_source {
    struct bucket_source source;
    struct file *file;
};

static atomic_int_fast64_t skew_ms;

static int64_t skewed_wall_ms(struct clock *clock) {
    return clock_wall_ms(real_clock()) + skew_ms;
}

static bool report(const struct error *err) {
    static const char *const kinds[] = {
        [ERR_NONE] = "ok",         [ERR_NOT_FOUND] = "not-found", [ERR_DENIED] = "denied",
        [ERR_INVALID] = "invalid", [ERR_STOPPING] = "stopping",   [ERR_UNAVAILABLE] = "unavailable",
    };
    printf("%s", (err->code < COUNT_OF(kinds) ? kinds[err->code] : NULL) ?: "other");
    if (err->code != ERR_NONE) printf(" %s", err->text);
    return err->code == ERR_NONE;
}

static bool carry_out(struct bucket *bucket, struct bucket_request *request) {
    struct latch latch;
    request->done = latch_init(&latch);
    bucket_submit(bucket, request);
    latch_wait(&latch);
    request->done = NULL;
    return report(&request->error);
}

static bool read_source(struct bucket_source *source, uint64_t pos, uint8_t *out, size_t size,
                        struct error *err) {
    size_t read_bytes = 0;
    return file_read(CONTAINER_OF(source, struct file_source, source)->file, pos, out, size,
                     &read_bytes, err) &&
           (read_bytes == size || error_set(err, ERR_DAMAGED, "the source ends early"));
}

static void put(struct bucket *bucket, const struct bucket_keys *words) {
    struct error err;
    struct file_source from = {.source.read = read_source};
    CHECK(words->count >= 2);
    CHECK(disk_open(real_disk(), words->items[1], FILE_EXISTING, &from.file, &err));
    CHECK(file_size(from.file, &from.source.size, &err));
    if (words->count > 2) from.source.size = strtoull(words->items[2], NULL, 10);
    carry_out(bucket,
              &(struct bucket_request){BUCKET_PUT, words->items[0], .put.source = &from.source});
    file_close(from.file);
}

static void get(struct bucket *bucket, const struct bucket_keys *words) {
    CHECK(words->count == 4);
    size_t size = strtoull(words->items[2], NULL, 10);
    AUTO_FREE uint8_t *out = mem_alloc_raw(size);
    struct bucket_request request = {BUCKET_GET, words->items[0],
                                     .get = {strtoull(words->items[1], NULL, 10), size, out}};
    if (!carry_out(bucket, &request)) return;
    printf(" %zu", request.get.read_bytes);
    struct error err;
    AUTO(file) *file = NULL;
    CHECK(disk_open(real_disk(), words->items[3], FILE_CREATE, &file, &err));
    CHECK(file_write(file, 0, bytes_at(out, request.get.read_bytes), &err));
}

static void list(struct bucket *bucket, const struct bucket_keys *words) {
    CHECK(words->count >= 1);
    AUTO(arena) arena = {0};
    struct bucket_keys keys = {0};
    struct bucket_request request = {
        BUCKET_LIST, strcmp(words->items[0], "/") == 0 ? "" : words->items[0],
        .list = {words->count > 1 ? words->items[1] : NULL, &arena, &keys}};
    if (carry_out(bucket, &request)) {
        printf(request.list.has_more ? " more" : " end");
        ARRAY_EACH(key, &keys) printf(" %s", *key);
    }
    ARRAY_DEINIT(&keys);
}

static void print_metrics(struct bucket *bucket) {
    AUTO(writer) page = {0};
    bucket_write_metrics(bucket, &page);
    printf("ok ");
    for (size_t i = 0; i < page.size; i++) putchar(page.data[i] == '\n' ? '\t' : page.data[i]);
}

static void obey(struct bucket *bucket, char *line) {
    char *rest = NULL;
    const char *command = strtok_r(line, " \n", &rest) ?: "";
    struct bucket_keys words = {0};
    for (char *word; (word = strtok_r(NULL, " \n", &rest)) != NULL;) *ARRAY_PUSH(&words) = word;
    if (strcmp(command, "put") == 0) put(bucket, &words);
    if (strcmp(command, "get") == 0) get(bucket, &words);
    if (strcmp(command, "list") == 0) list(bucket, &words);
    if (strcmp(command, "metrics") == 0) print_metrics(bucket);
    if (strcmp(command, "delete") == 0) {
        carry_out(bucket, &(struct bucket_request){BUCKET_DELETE, .delete.keys = &words});
    }
    if (strcmp(command, "skew") == 0 && words.count == 1) {
        skew_ms = strtoll(words.items[0], NULL, 10);
        printf("ok");
    }
    ARRAY_DEINIT(&words);
}

static sigset_t cancel_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    return signals;
}

static void *cancel_on_signal(void *bucket) {
    sigset_t signals = cancel_signals();
    int number = 0;
    sigwait(&signals, &number);
    bucket_cancel_all(bucket);
    return NULL;
}

static void serve(struct bucket *bucket) {
    pthread_t canceller;
    CHECK(pthread_create(&canceller, NULL, cancel_on_signal, bucket) == 0);
    AUTO_FREE char *line = NULL;
    printf("ok\n");
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0; printf("\n"))
        obey(bucket, line);
    kill(getpid(), SIGUSR1);
    CHECK(pthread_join(canceller, NULL) == 0);
    bucket_close(bucket);
}

int main(int count, char **arguments) {
    sigset_t signals = cancel_signals();
    CHECK(count >= 2 && pthread_sigmask(SIG_BLOCK, &signals, NULL) == 0);
    signal(SIGPIPE, SIG_IGN);
    setvbuf(stdout, NULL, _IOLBF, 0);

    struct error err = {0};
    AUTO(broker_settings) settings;
    broker_settings_init(&settings);
    CHECK(broker_settings_read_environment(&settings, environ, &err));
    for (int i = 2; i < count; i++) CHECK(broker_settings_assign(&settings, arguments[i], &err));
    logger_set_level(settings.log_level);
    struct host host;
    CHECK(real_host_open(&(struct real_host_options){.loop_count = 1}, &host, &err));
    struct clock_functions functions = *host.clock->functions;
    functions.wall_ms = skewed_wall_ms;
    struct host skewed = host;
    skewed.clock = &(struct clock){&functions};

    struct bucket *bucket = NULL;
    if (s3_bucket_open(skewed, arguments[1], &settings.s3, &bucket, &err)) {
        serve(bucket);
    } else {
        report(&err);
        printf("\n");
    }
    real_host_close(&host);
    return 0;
}
