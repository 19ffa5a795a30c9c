// The dialogs that remove records. Each shows its dry run before it offers to go on.
import * as api from "../../core/api.js";
import { h } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as links from "../../core/links.js";
import { go, path, reload } from "../../core/router.js";
import { previewDialog } from "../../ui/dialog.js";
import {
  checkField,
  numberField,
  partitionsField,
  row,
  selectField,
  shownWhen,
  timeField,
} from "../../ui/fields.js";
import { facts, name, notice } from "../../ui/parts.js";
import { excerpt, numbers } from "../../ui/table.js";
import { toast } from "../../ui/toast.js";
import { appendTimeField, snapshotField } from "./copies.js";

const GROUPS_SHOWN = 20;

const RANGE_COLUMNS = [
  { label: "Partition", cell: (range) => range.partition },
  numbers("Offsets", (range) => format.offsets(range.start_offset, range.end_offset)),
  numbers("Count", (range) => format.number(range.end_offset - range.start_offset)),
];

function undoNotice({ undo_ms: keptMs }) {
  if (!keptMs) return notice("warn", "No snapshot is taken, so this cannot be undone.");
  return notice(
    "info",
    `A snapshot is taken first. It can undo this for ${format.duration(keptMs)}, unless the disk runs short.`,
  );
}

export function summarise(removal) {
  const {
    offset_count: count,
    ranges,
    size_bytes: size,
    restored_bytes: restored,
    groups,
  } = removal;
  const split = removal.split_transactions;
  const removed = `${format.count(count, "offset")} in ${format.count(ranges.length, "partition")}, about ${format.bytes(size)}`;
  return [
    facts([
      ["Removes", h("b", count > 0 ? removed : "No records")],
      removal.at_ms !== null && ["As of", format.utc(removal.at_ms)],
      restored > 0 && ["Brings back", format.bytes(restored)],
      groups.length > 0 && [
        "Moves the groups",
        [
          groups.slice(0, GROUPS_SHOWN).map((each) => h("div", name(each))),
          groups.length > GROUPS_SHOWN && "and more",
        ],
      ],
    ]),
    excerpt(RANGE_COLUMNS, ranges),
    split.length > 0 &&
      notice(
        "warn",
        `This splits ${format.count(split.length, "committed transaction")}, which keep their other records.`,
      ),
    removal.warnings.map((warning) => notice("warn", warning)),
    undoNotice(removal),
  ];
}

/** `request()` reads the form, and gives the method, the path and the options of the change. */
function removalDialog({ request, report, done = reload, ...dialog }) {
  previewDialog({
    ...dialog,
    async preview() {
      const [removal, apply] = await api.dryRun(...request());
      return {
        summary: summarise(removal),
        async run() {
          const result = await apply();
          const kept = result.undo_snapshot;
          toast(
            report(result),
            kept && [
              " ",
              h("a", { href: links.snapshot(kept) }, "A snapshot"),
              " holds the state before.",
            ],
          );
          done();
        },
      };
    },
  });
}

const reportCount = (result) =>
  `Removed ${format.count(result.offset_count, "offset")} from ${result.topic}.`;

function purgeField() {
  return checkField(
    "Purge",
    "Take no snapshot, and wait until the bytes have left the disk and the bucket.",
  );
}

export function deleteDialog(topic) {
  const purge = purgeField();
  removalDialog({
    title: `Delete ${topic.name}`,
    confirmLabel: "Delete the topic",
    body: purge.element,
    isReady: true,
    request: () => [
      "DELETE",
      path`/topics/${topic.name}`,
      { query: { purge: purge.read() || null } },
    ],
    report: () => `Deleted ${topic.name}.`,
    done: () => go("#/topics"),
  });
}

export function cutDialog(topic, given = {}) {
  const partition = numberField("Partition", {
    value: given.partition ?? (topic.partition_count === 1 ? 0 : ""),
  });
  const first = numberField("First offset", { value: given.first });
  const last = numberField("Last offset", { value: given.last });
  const purge = purgeField();
  removalDialog({
    title: `Cut offsets from ${topic.name}`,
    confirmLabel: "Cut",
    body: [
      h("p.muted", "Removes a range, both ends included. Consumers pass over the hole."),
      row(partition, first, last),
      purge.element,
    ],
    isReady: given.first !== undefined,
    request() {
      const body = {
        partition: partition.read(),
        first_offset: first.read(),
        last_offset: last.read(),
        purge: purge.read(),
      };
      return ["POST", path`/topics/${topic.name}/cut`, { body }];
    },
    report: reportCount,
  });
}

export function rewindDialog(topic, given = {}) {
  const choices = [
    ["time", "A time"],
    ["snapshot", "A snapshot"],
    ["offset", "An offset of one partition"],
  ];
  const target = selectField("Back to", choices, {
    value: choices.map(([key]) => key).find((key) => key in given),
  });
  const time = appendTimeField();
  const snapshot = snapshotField(topic, given.snapshot);
  const groups = checkField("Also restore the offsets of groups", "They must have no members.");
  const partition = numberField("Partition", { value: given.partition });
  const offset = numberField("First offset to remove", { value: given.offset });
  const bodies = {
    time: () => ({ at_ms: time.read() }),
    snapshot: () => ({ snapshot: snapshot.read(), groups: groups.read() }),
    offset: () => ({ partition: partition.read(), offset: offset.read() }),
  };
  removalDialog({
    title: `Rewind ${topic.name}`,
    confirmLabel: "Rewind",
    body: [
      h(
        "p.muted",
        "Puts the content back as it was. Offsets are not reused, and clients carry on.",
      ),
      target.element,
      shownWhen(target, ["time"], time),
      shownWhen(target, ["snapshot"], snapshot),
      shownWhen(target, ["snapshot"], groups),
      shownWhen(target, ["offset"], partition, offset),
    ],
    isReady: Object.keys(given).length > 0,
    request: () => ["POST", path`/topics/${topic.name}/rewind`, { body: bodies[target.read()]() }],
    report: (result) =>
      `Rewound ${topic.name}, which removed ${format.count(result.offset_count, "offset")}.`,
  });
}

export function trimDialog(topic) {
  const target = selectField("Remove all before", [
    ["timestamp_ms", "A time"],
    ["offset", "An offset"],
    ["end", "The end"],
  ]);
  const inputs = { timestamp_ms: timeField("Time"), offset: numberField("First offset to keep") };
  const partitions = partitionsField();
  removalDialog({
    title: `Trim ${topic.name}`,
    confirmLabel: "Trim",
    body: [
      row(target, partitions),
      Object.entries(inputs).map(([choice, input]) => shownWhen(target, [choice], input)),
    ],
    request() {
      const choice = target.read();
      const position = choice in inputs ? { [choice]: inputs[choice].read() } : { to: choice };
      return [
        "POST",
        path`/topics/${topic.name}/trim`,
        { body: { partitions: partitions.read(), ...position } },
      ];
    },
    report: reportCount,
  });
}
