/* The branches of the table of commands. main.c has its root, and topic.c the list of verbs. */
#pragma once

#include "cli/command.h"

extern const struct command topic_command, group_command, txn_command, snapshot_command,
    broker_command, cluster_command, data_command, user_command, acl_command, quota_command,
    bench_command, completion_command;

extern const struct command topic_create_command, topic_alter_command, topic_delete_command,
    topic_trim_command, topic_produce_command, topic_consume_command, topic_get_command,
    topic_fork_command, topic_rewind_command, topic_cut_command, topic_undelete_command;

#define PARAMETER_TOPIC                                                                            \
    { "TOPIC", .help = "The topic's name.", .completes = COMPLETE_TOPIC }

/* Prints what the last of `words` could become, for the scripts of `varve completion`. */
void completion_print(struct invocation *call, char *const *words);
