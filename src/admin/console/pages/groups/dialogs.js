import * as api from "../../core/api.js";
import { h } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as parse from "../../core/parse.js";
import { go } from "../../core/router.js";
import { previewDialog } from "../../ui/dialog.js";
import {
  numberField,
  partitionsField,
  row,
  selectField,
  shownWhen,
  textField,
  timeField,
} from "../../ui/fields.js";
import { name, notice } from "../../ui/parts.js";
import { excerpt, numbers } from "../../ui/table.js";
import { toast } from "../../ui/toast.js";

function movement({ before, after }) {
  if (before === null || before === after) return format.NONE;
  return `${after > before ? "skips" : "rereads"} ${format.number(Math.abs(after - before))}`;
}

const CHANGE_COLUMNS = [
  { label: "Topic", kind: "fill", cell: (each) => each.topic },
  numbers("Partition", (each) => each.partition),
  numbers("Now", (each) => format.number(each.before)),
  numbers("After", (each) => format.number(each.after)),
  numbers("Change", movement),
];

export function seekDialog(group, done) {
  const topics = textField("Topics", {
    placeholder: "All of the group's",
    isOptional: true,
    parse: parse.list,
    suggestions: group.topics,
  });
  const partitions = partitionsField();
  const target = selectField("Move to", [
    ["start", "The start of the log"],
    ["end", "The end of the log"],
    ["timestamp_ms", "A time"],
    ["offset", "An offset"],
    ["shift", "So many records from where it is"],
  ]);
  const inputs = {
    timestamp_ms: timeField("Time"),
    offset: numberField("Offset"),
    shift: numberField("Records", { least: -Infinity, hint: "A negative number goes back." }),
  };

  previewDialog({
    title: ["Move the offsets of ", name(group.name)],
    kind: "wide",
    confirmLabel: "Move offsets",
    body: [
      group.member_count > 0 && notice("warn", "The group has members. Stop its consumers first."),
      row(topics, partitions),
      target.element,
      Object.entries(inputs).map(([choice, input]) => shownWhen(target, [choice], input)),
    ],
    async preview() {
      const choice = target.read();
      const body = { topics: topics.read(), partitions: partitions.read() };
      Object.assign(body, choice in inputs ? { [choice]: inputs[choice].read() } : { to: choice });
      const [{ changes }, apply] = await api.dryRun("POST", `/groups/${group.ref}/seek`, { body });
      return {
        summary:
          changes.length > 0
            ? excerpt(CHANGE_COLUMNS, changes)
            : notice("info", "No offset would move."),
        async run() {
          toast(
            `Moved the offsets of ${format.count((await apply()).changes.length, "partition")}.`,
          );
          done();
        },
      };
    },
  });
}

export function deleteDialog(group) {
  previewDialog({
    title: ["Delete the group ", name(group.name)],
    confirmLabel: "Delete the group",
    isReady: true,
    async preview() {
      const [reply, apply] = await api.dryRun("DELETE", `/groups/${group.ref}`);
      return {
        summary: notice(
          "warn",
          `Its offsets in ${format.count(reply.group.topics.length, "topic")} are deleted. `,
          "A consumer that joins later starts where its ",
          h("code", "auto.offset.reset"),
          " says.",
        ),
        async run() {
          await apply();
          toast("Deleted the group ", name(group.name), ".");
          go("#/groups");
        },
      };
    },
  });
}
