/* The part of terminal.h that reads answers. */
#include "base/setting.h"
#include "cli/progress.h"
#include "cli/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <termios.h>
#include <unistd.h>

/* Reads up to a newline, and leaves a NUL in its place. False if the input ends first. */
static bool read_line(int descriptor, struct writer *out) {
    uint8_t byte = 0;
    while (read(descriptor, &byte, 1) == 1 && byte != '\n') writer_u8(out, byte);
    writer_u8(out, '\0');
    return byte == '\n';
}

bool terminal_confirm(struct invocation *call, const char *question, struct error *err) {
    if (invocation_has(call, "--yes")) return true;
    if (!isatty(STDIN_FILENO)) {
        call->status = EXIT_NOT_CONFIRMED;
        return error_set(err, ERR_INVALID,
                         "nothing was changed, as there is no terminal to ask on. Add --yes to go "
                         "ahead");
    }
    progress_erase();
    fflush(stdout);
    fprintf(stderr, "%s [y/N] ", terminal_safe(bytes_of(question), &call->arena));
    AUTO(writer) line = {0};
    if (read_line(STDIN_FILENO, &line)) {
        struct bytes answer = setting_trim(bytes_of((const char *)line.data));
        bool is_sized = answer.size == 1 || answer.size == 3;
        if (is_sized && strncasecmp((const char *)answer.data, "yes", answer.size) == 0) {
            return true;
        }
    } else {
        fputc('\n', stderr);
    }
    call->status = EXIT_NOT_CONFIRMED;
    return error_set(err, ERR_INVALID, "nothing was changed");
}

/* What the signal handler needs to turn the echo on again. */
static int muted_terminal;
static struct termios unmuted_modes;

static void unmute_and_end(int number) {
    tcsetattr(muted_terminal, TCSAFLUSH, &unmuted_modes);
    raise(number);
}

bool terminal_ask_secret(const char *prompt, struct arena *arena, const char **out,
                         struct error *err) {
    muted_terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (muted_terminal < 0 || tcgetattr(muted_terminal, &unmuted_modes) != 0) {
        if (muted_terminal >= 0) close(muted_terminal);
        return error_set(err, ERR_INVALID, "there is no terminal to ask on");
    }
    struct sigaction earlier;
    struct sigaction action = {.sa_handler = unmute_and_end, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGINT, &action, &earlier);
    struct termios muted = unmuted_modes;
    muted.c_lflag &= ~(tcflag_t)ECHO;
    tcsetattr(muted_terminal, TCSAFLUSH, &muted);

    progress_erase();
    dprintf(muted_terminal, "%s: ", terminal_safe(bytes_of(prompt), arena));
    AUTO(writer) line = {0};
    bool is_answered = read_line(muted_terminal, &line);
    dprintf(muted_terminal, "\n");

    tcsetattr(muted_terminal, TCSANOW, &unmuted_modes);
    sigaction(SIGINT, &earlier, NULL);
    close(muted_terminal);
    *out = arena_format(arena, "%s", (const char *)line.data);
    return is_answered || error_set(err, ERR_INVALID, "there was no answer");
}
