/* `varve`: the root of the table of commands, and one run of it. */
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/parser.h"
#include "cli/terminal.h"

#include <errno.h>
#include <locale.h>
#include <time.h>

static const struct parameter parameters[] = {
    {"--url", "URL", "The broker's admin port. Default: VARVE_URL, or http://127.0.0.1:9644."},
    {"--json", NULL, "Print JSON, for scripts."},
    {"--timeout", "DURATION",
     "How long to wait for the broker. Default: 1m, and no limit for a change.",
     .type = VALUE_DURATION, .least = 10, .most = INT32_MAX},
    {"--user", "NAME", "Log in as this user. Default: VARVE_USER.", 'u'},
    {"--password-file", "FILE", "The user's password. Default: VARVE_PASSWORD, or a prompt.",
     .completes = COMPLETE_FILE},
    {"--token-file", "FILE", "Log in with this JWT. Default: VARVE_TOKEN.",
     .completes = COMPLETE_FILE},
    {"--ca-file", "FILE",
     "The authority to trust for TLS. Default: VARVE_CA_FILE, or the system's.",
     .completes = COMPLETE_FILE},
    {"--cert-file", "FILE", "A client certificate. Default: VARVE_CERT_FILE.",
     .completes = COMPLETE_FILE},
    {"--key-file", "FILE", "Its private key. Default: VARVE_KEY_FILE.", .completes = COMPLETE_FILE},
    {"--help", NULL, "Show help, for any command.", 'h'},
    {"--version", NULL, "Show the version."},
    {0},
};

static const struct command root = {
    "varve",
    "Look at and manage a Varve broker",
    .details = "Exit status: 0 done, 1 the answer is no, 2 bad input, 3 broker unreachable, 4 not "
               "found, 5 denied, 6 conflict, 7 not confirmed, 8 any other failure.",
    .examples = "varve topic create orders --partitions 6\n"
                "echo hello | varve topic produce orders\n"
                "varve topic consume orders --follow\n"
                "varve group describe billing\n"
                "varve topic rewind orders --at -15m\n",
    .parameters = parameters,
    .children = COMMANDS(&topic_command, &group_command, &txn_command, &snapshot_command,
                         &broker_command, &cluster_command, &data_command, &user_command,
                         &acl_command, &quota_command, &bench_command, &completion_command),
};

static void invocation_cleanup(struct invocation *call) {
    client_close(call);
    ARRAY_DEINIT(&call->arguments);
    arena_deinit(&call->arena);
}

static void print_help(struct invocation *call, FILE *stream) {
    AUTO(writer) page = {0};
    help_write(call, &page);
    fwrite(page.data, 1, page.size, stream);
}

static enum exit_status refuse_usage(struct invocation *call, const struct error *err) {
    AUTO(writer) usage = {0};
    help_write_usage(call, &usage);
    terminal_note("varve: %s\n%.*s\nSee `%s --help`.", err->text, (int)usage.size,
                  (const char *)usage.data, invocation_title(call));
    return EXIT_BAD_INPUT;
}

static enum exit_status run(struct invocation *call, char *const *words) {
    if (*words != NULL && strcmp(*words, "__complete") == 0) {
        completion_print(call, words + 1);
        return EXIT_DONE;
    }
    struct parser parser = {call};
    struct error err = {0};
    bool wants_help = false;
    for (; *words != NULL; words++) {
        bool expects_command = invocation_command(call)->children != NULL && parser.pending == NULL;
        if (expects_command && strcmp(*words, "help") == 0) {
            wants_help = true;
        } else if (!parser_take(&parser, *words, &err)) {
            return refuse_usage(call, &err);
        }
    }
    const struct command *command = invocation_command(call);
    if (wants_help || invocation_has(call, "--help")) {
        print_help(call, stdout);
        return EXIT_DONE;
    }
    if (invocation_has(call, "--version")) {
        terminal_print("varve " VARVE_VERSION);
        return EXIT_DONE;
    }
    if (!parser_finish(&parser, &err)) return refuse_usage(call, &err);
    if (command->run == NULL) {
        print_help(call, stderr);
        return EXIT_BAD_INPUT;
    }
    call->is_json = invocation_has(call, "--json");
    if (command->run(call, &err)) return call->status;
    if (err.text[0] != '\0') terminal_note("varve: %s", err.text);
    return call->status != EXIT_DONE ? call->status : exit_status_of(err.code);
}

int main(int count, char **words) {
    setlocale(LC_CTYPE, "C.UTF-8"); /* For the widths of characters. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    AUTO(invocation) call = {{&root}, 1, .wall_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000};
    enum exit_status status = run(&call, words + MIN(count, 1));
    if (fflush(stdout) != 0 || ferror(stdout)) {
        terminal_note("varve: cannot write the output: %s", strerror(errno));
        return EXIT_FAILED;
    }
    return status;
}
