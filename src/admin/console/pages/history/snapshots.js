// The list of snapshots, one snapshot, and those of one topic.
import * as api from "../../core/api.js";
import { h, update } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as links from "../../core/links.js";
import { go, path } from "../../core/router.js";
import { previewDialog } from "../../ui/dialog.js";
import { liveCards } from "../../ui/live.js";
import {
  badge,
  button,
  emptyState,
  facts,
  iconButton,
  link,
  moment,
  name,
  notice,
  pageHeader,
  stat,
} from "../../ui/parts.js";
import { numbers, pagedTable, tools } from "../../ui/table.js";
import { toast, toastFailure } from "../../ui/toast.js";
import { forkDialog, snapshotDialog } from "./copies.js";
import { rewindDialog } from "./removals.js";

const KINDS = {
  manual: ["Manual", "accent"],
  scheduled: ["Scheduled", "info"],
  undo: ["Undo", "warn"],
};
const REASONS = {
  delete: "a delete",
  rewind: "a rewind",
  cut: "a cut",
  alter: "a change of settings",
};

function kindBadge({ kind, reason }) {
  const [label, tone] = KINDS[kind];
  return badge(reason ? `Before ${REASONS[reason]}` : label, tone);
}

const expiry = (snapshot) => (snapshot.expires_ms === null ? "Never" : moment(snapshot.expires_ms));

function deleteDialog(snapshotName, done) {
  previewDialog({
    title: ["Delete the snapshot ", name(snapshotName)],
    confirmLabel: "Delete the snapshot",
    isReady: true,
    async preview() {
      const [{ snapshot }, apply] = await api.dryRun("DELETE", path`/snapshots/${snapshotName}`);
      return {
        summary: [
          facts([
            ["Taken", format.time(snapshot.created_ms)],
            [
              "Holds",
              `${format.count(snapshot.topic_count, "topic")}, ${format.bytes(snapshot.size_bytes)}`,
            ],
            ["Frees", h("b", format.bytes(snapshot.exclusive_bytes))],
          ]),
          notice("warn", "Records that only this snapshot holds are lost. This cannot be undone."),
        ],
        async run() {
          await apply();
          toast("Deleted the snapshot ", name(snapshotName), ".");
          done();
        },
      };
    },
  });
}

function useButtons(topic, snapshot) {
  return [
    button("Fork", () => forkDialog(topic, { snapshot }), { icon: "fork", kind: "small" }),
    button("Rewind", () => rewindDialog(topic, { snapshot }), { icon: "undo", kind: "small" }),
  ];
}

/** With a `topic`, only the snapshots that hold it. */
function snapshotsTable(view, topic) {
  const take = () => button("Take a snapshot", () => snapshotDialog(topic), { icon: "snapshots" });
  const list = pagedTable(view, {
    load: (query, signal) => api.get("/snapshots", { ...query, topic: topic?.name }, signal),
    noun: "snapshot",
    everyMs: 5000,
    key: (each) => each.name,
    open: (each) => go(links.snapshot(each.name)),
    filter: { label: "Filter snapshots" },
    columns: [
      { label: "Name", kind: "fill", cell: (each) => link(links.snapshot(each.name), each.name) },
      { label: "Kind", cell: kindBadge },
      { label: "Taken", cell: (each) => moment(each.created_ms) },
      { label: "Expires", cell: expiry },
      !topic && numbers("Topics", (each) => format.number(each.topic_count)),
      !topic && numbers("Size", (each) => format.bytes(each.size_bytes)),
      numbers("Held only here", (each) => format.bytes(each.exclusive_bytes)),
      tools((each) =>
        topic
          ? useButtons(topic, each.name)
          : iconButton("trash", `Delete ${each.name}`, () => deleteDialog(each.name, list.refresh)),
      ),
    ],
    empty: () =>
      emptyState(
        "snapshots",
        "No snapshots",
        "A snapshot keeps a state to fork or rewind to. It is instant, and copies no data.",
        take(),
      ),
  });
  return list.element;
}

export const historyTab = snapshotsTable;

async function writeRestorePoint(done) {
  try {
    await api.post("/restore-point", {});
    toast("Wrote a restore point.");
  } catch (error) {
    toastFailure(error);
  }
  done();
}

function restorePoint(point, refresh) {
  const restored =
    point.restored_from_ms !== null &&
    notice(
      "info",
      `This broker was restored from the state of ${format.time(point.restored_from_ms)}.`,
    );
  if (!point.enabled) {
    const advice = [
      "This broker writes no restore points. With a ",
      h("code", "bucket.url"),
      " they let the bucket alone restore it.",
    ];
    return restored || notice("info", h("p", advice));
  }
  const hasOne = point.taken_ms !== null;
  return [
    restored,
    point.failure !== null &&
      notice("bad", `The last restore point could not be written: ${point.failure}`),
    h(
      "section.card.stats",
      { key: "point" },
      stat(
        "Latest restore point",
        hasOne ? moment(point.taken_ms) : "None yet",
        hasOne && format.time(point.taken_ms),
      ),
      stat("It holds", format.bytes(point.size_bytes), format.count(point.object_count, "object")),
      stat(
        "Written every",
        point.interval_ms > 0 ? format.duration(point.interval_ms) : format.NONE,
        "And at a clean stop",
      ),
      h(
        ".stat.stat-action",
        button(point.writing ? "Writing…" : "Write one now", () => writeRestorePoint(refresh), {
          "aria-disabled": String(point.writing),
        }),
      ),
    ),
  ];
}

export function snapshotsPage(view) {
  const take = button("Take a snapshot", () => snapshotDialog(), {
    icon: "plus",
    kind: "primary",
    "data-shortcut": "n",
  });
  // It needs a permission that the list does not, so the page does without it on a failure.
  const point = liveCards(
    view.signal,
    (own) => api.get("/restore-point", {}, own),
    (reply) => restorePoint(reply, point.refresh),
    { frame: () => null },
  );
  return [pageHeader("Snapshots", { actions: take }), point.element, snapshotsTable(view)];
}

export function snapshotPage(view) {
  const snapshotName = view.params.snapshot;
  const about = h("span.badges");
  const remove = button("Delete", () => deleteDialog(snapshotName, () => go("#/snapshots")), {
    icon: "trash",
  });
  const topics = pagedTable(view, {
    load: (query, signal) => api.get(path`/snapshots/${snapshotName}/topics`, query, signal),
    noun: "topic",
    everyMs: Infinity, // A snapshot never changes.
    key: (topic) => topic.id,
    filter: { label: "Filter topics" },
    columns: [
      { label: "Topic", kind: "fill", cell: (topic) => link(links.topic(topic.name), topic.name) },
      numbers("Partitions", (topic) => format.number(topic.partition_count)),
      numbers("Records", (topic) => format.number(topic.record_count)),
      numbers("Size", (topic) => format.bytes(topic.size_bytes)),
      tools((topic) => useButtons(topic, snapshotName)),
    ],
    empty: () => emptyState("topics", "No topics"),
  });

  function render(snapshot) {
    topics.element.hidden = remove.hidden = false;
    update(about, kindBadge(snapshot));
    return h(
      "section.card.stats",
      stat("Taken", moment(snapshot.created_ms), format.time(snapshot.created_ms)),
      stat("Expires", expiry(snapshot)),
      stat("Size", format.bytes(snapshot.size_bytes), format.count(snapshot.topic_count, "topic")),
      stat("Held only here", format.bytes(snapshot.exclusive_bytes), "What deleting it frees"),
    );
  }

  topics.element.hidden = remove.hidden = true;
  return [
    pageHeader(snapshotName, { parent: ["#/snapshots", "Snapshots"], about, actions: remove }),
    liveCards(view.signal, (own) => api.get(path`/snapshots/${snapshotName}`, {}, own), render, {
      everyMs: 5000,
    }).element,
    topics.element,
  ];
}
