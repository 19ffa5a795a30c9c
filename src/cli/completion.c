/* Shell completion. Each script hands the words typed so far to `varve __complete`, which answers
 * with lines of "candidate<TAB>description", or with one line ":file" or ":directory". */
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/field.h"
#include "cli/parser.h"
#include "cli/terminal.h"

/* Names come from clients, so no script may let the shell expand one. */
static const char bash_script[] =
    "_varve() {\n"
    "    local line=${COMP_LINE:0:COMP_POINT} words found each\n"
    "    read -a words <<<\"$line\"\n"
    "    [[ $line == *[^\\\\][[:space:]] ]] && words+=('')\n"
    "    mapfile -t found < <(\"${words[0]/#\\~/$HOME}\" __complete \"${words[@]:1}\" "
    "2>/dev/null)\n"
    "    COMPREPLY=()\n"
    "    case ${found[0]-} in\n"
    "    :file) compopt -o default; return ;;\n"
    "    :directory) compopt -o dirnames; return ;;\n"
    "    esac\n"
    "    # Bash replaces only what follows the last : or = of a word.\n"
    "    local kept=${words[-1]%\"${words[-1]##*[:=]}\"}\n"
    "    for each in \"${found[@]}\"; do\n"
    "        each=${each%%$'\\t'*}\n"
    "        printf -v each %q \"${each#\"$kept\"}\"\n"
    "        COMPREPLY+=(\"$each\")\n"
    "    done\n"
    "}\n"
    "complete -F _varve varve\n";

static const char zsh_script[] =
    "#compdef varve\n"
    "_varve() {\n"
    "    local -a found described\n"
    "    local each\n"
    "    found=(${(f)\"$(${(Q)words[1]/#\\~/$HOME} __complete \"${(@Q)words[2,CURRENT]}\" "
    "2>/dev/null)\"})\n"
    "    case $found[1] in\n"
    "    :file) compset -P '--*='; _files; return ;;\n"
    "    :directory) compset -P '--*='; _files -/; return ;;\n"
    "    esac\n"
    "    for each in $found; do\n"
    "        each=${${each//\\\\/\\\\\\\\}//:/\\\\:}\n"
    "        described+=(\"${${each%$'\\t'}/$'\\t'/:}\")\n"
    "    done\n"
    "    _describe varve described\n"
    "}\n"
    "if [[ $funcstack[1] == _varve ]]; then _varve \"$@\"; else compdef _varve varve; fi\n";

static const char fish_script[] =
    "function __varve_complete\n"
    "    set -l words (commandline -opc)\n"
    "    set -l last (commandline -ct)\n"
    "    set -l program (string replace -r '^~' $HOME -- $words[1])\n"
    "    set -l found ($program __complete $words[2..] \"$last\" 2>/dev/null)\n"
    "    switch \"$found[1]\"\n"
    "        case :file\n"
    "            __fish_complete_path \"$last\"\n"
    "        case :directory\n"
    "            __fish_complete_directories \"$last\"\n"
    "        case '*'\n"
    "            string join \\n -- $found\n"
    "    end\n"
    "end\n"
    "complete -c varve -f -a '(__varve_complete)'\n";

struct typed {
    const char *flag; /* "--flag=" if the word starts so, and else "". */
    const char *start;
};

static void offer(struct typed typed, struct bytes candidate, const char *description) {
    AUTO(writer) escaped = {0};
    terminal_escape(candidate, &escaped);
    if (candidate.size == 0 || escaped.size != candidate.size) return;
    if (strncmp((const char *)candidate.data, typed.start, strlen(typed.start)) != 0) return;
    size_t size = strlen(description);
    const char *stop = strstr(description, ". ");
    if (stop != NULL) size = (size_t)(stop - description);
    if (size > 0 && description[size - 1] == '.') size--;
    printf("%s%s\t%.*s\n", typed.flag, (const char *)candidate.data, (int)size, description);
}

static void offer_values(struct invocation *call, const struct parameter *parameter,
                         struct typed typed) {
    static const char *const lists[] = {
        [COMPLETE_TOPIC] = "/v1/topics",
        [COMPLETE_GROUP] = "/v1/groups",
        [COMPLETE_TRANSACTION] = "/v1/transactions",
        [COMPLETE_SNAPSHOT] = "/v1/snapshots",
        [COMPLETE_USER] = "/v1/users",
    };
    for (const char *const *choice = parameter->choices; choice != NULL && *choice != NULL;
         choice++) {
        offer(typed, bytes_of(*choice), "");
    }
    if (parameter->completes == COMPLETE_FILE) puts(":file");
    if (parameter->completes == COMPLETE_DIRECTORY) puts(":directory");
    const char *path = lists[parameter->completes];
    if (path == NULL) return;
    client_hurry(call);
    json_t *items = NULL;
    struct error ignored;
    if (typed.start[0] != '\0') path = client_query(call, path, "contains", typed.start);
    if (!client_list(call, path, &items, &ignored)) return;
    ITEMS_EACH(item, items) offer(typed, field_bytes(item, "name"), "");
}

void completion_print(struct invocation *call, char *const *words) {
    struct parser parser = {call};
    struct error ignored;
    for (; *words != NULL && words[1] != NULL; words++) {
        if (!parser_take(&parser, *words, &ignored)) parser.pending = NULL;
    }
    struct typed typed = {"", *words == NULL ? "" : *words};
    const char *equals = strchr(typed.start, '=');
    if (parser.pending == NULL && typed.start[0] == '-' && equals != NULL) {
        const char *flag = arena_format(&call->arena, "%.*s", (int)(equals - *words), *words);
        if (!parser_take(&parser, flag, &ignored) || parser.pending == NULL) return;
        typed = (struct typed){arena_format(&call->arena, "%s=", flag), equals + 1};
    }
    if (parser.pending != NULL) {
        offer_values(call, parser.pending, typed);
    } else if (typed.start[0] == '-' && !parser.is_past_flags) {
        for (size_t level = call->depth; level-- > 0;) {
            COMMAND_EACH_PARAMETER(each, call->path[level]) {
                offer(typed, bytes_of(each->name), each->help == NULL ? "" : each->help);
            }
        }
    } else if (parser_next_operand(&parser) != NULL) {
        offer_values(call, parser_next_operand(&parser), typed);
    } else {
        COMMAND_EACH_CHILD(child, invocation_command(call)) {
            offer(typed, bytes_of((*child)->name), (*child)->summary);
        }
    }
}

static bool run_completion(struct invocation *call, struct error *err) {
    static const char *const scripts[] = {bash_script, zsh_script, fish_script};
    fputs(scripts[invocation_number(call, "SHELL", 0)], stdout);
    return true;
}

static const struct parameter parameters[] = {
    {"SHELL", .help = "The shell.", .type = VALUE_CHOICE,
     .choices = CHOICES("bash", "zsh", "fish")},
    {0},
};

const struct command completion_command = {
    "completion",
    "Print a script that completes commands, flags and names",
    .examples = "# In ~/.bashrc\n"
                "source <(varve completion bash)\n"
                "# In ~/.zshrc, after compinit\n"
                "source <(varve completion zsh)\n"
                "# Once, for fish\n"
                "varve completion fish > ~/.config/fish/completions/varve.fish\n",
    .parameters = parameters,
    .run = run_completion,
};
