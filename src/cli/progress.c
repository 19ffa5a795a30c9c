#include "cli/progress.h"

#include "cli/quantity.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { DELAY_US = 500 * 1000, REDRAW_US = 100 * 1000 };

static bool is_drawn;

int64_t progress_now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void progress_erase(void) {
    if (TAKE(is_drawn)) fputs("\r\033[K", stderr);
}

static const char *format_amount(enum progress_unit unit, int64_t amount,
                                 struct quantity_text *out) {
    return unit == PROGRESS_BYTES ? size_format(amount, out) : count_format(amount, out);
}

static void format_line(const struct progress *progress, int64_t done, int64_t elapsed_us,
                        char *line, size_t capacity) {
    if (progress->unit == PROGRESS_TIME) {
        snprintf(line, capacity, "%s: %s", progress->label, DURATION_TEXT(elapsed_us / 1000));
        return;
    }
    struct quantity_text amount;
    struct quantity_text rate;
    format_amount(progress->unit, done, &amount);
    format_amount(progress->unit, (int64_t)((double)done * 1e6 / (double)elapsed_us), &rate);
    const char *noun = progress->unit == PROGRESS_RECORDS ? " records" : "";
    if (progress->total <= 0 || done <= 0 || done > progress->total) {
        snprintf(line, capacity, "%s: %s%s, %s/s", progress->label, amount.text, noun, rate.text);
        return;
    }
    double share = (double)done / (double)progress->total;
    double left_s = MIN((double)elapsed_us / 1e6 * (1 - share) / share, 1e9);
    snprintf(line, capacity, "%s: %d%%, %s%s, %s/s, %s left", progress->label, (int)(share * 100),
             amount.text, noun, rate.text, DURATION_TEXT(((int64_t)left_s + 1) * 1000));
}

void progress_show(struct progress *progress, int64_t done) {
    int64_t now_us = progress_now_us();
    if (progress->began_us == 0) progress->began_us = now_us;
    if (now_us - progress->began_us < DELAY_US || now_us - progress->drawn_us < REDRAW_US) return;
    progress->drawn_us = now_us;
    struct winsize window = {0};
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0) return; /* It is not a terminal. */

    char line[160];
    format_line(progress, done, now_us - progress->began_us, line, sizeof line);
    /* A line that wraps could not be erased. */
    fprintf(stderr, "\r%.*s\033[K", window.ws_col > 0 ? window.ws_col - 1 : 79, line);
    is_drawn = true;
}
