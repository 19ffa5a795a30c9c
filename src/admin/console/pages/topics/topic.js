// The frame of a topic's tabs: its figures and its actions.
import * as api from "../../core/api.js";
import { h, replace, update } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as links from "../../core/links.js";
import { path } from "../../core/router.js";
import { liveCards } from "../../ui/live.js";
import { menu } from "../../ui/menu.js";
import { button, card, emptyState, pageHeader, stat, tabs } from "../../ui/parts.js";
import { groupsTable } from "../groups/list.js";
import { forkDialog, snapshotDialog } from "../history/copies.js";
import { cutDialog, deleteDialog, rewindDialog, trimDialog } from "../history/removals.js";
import { historyTab } from "../history/snapshots.js";
import { partitionTab } from "../log/partition.js";
import { partitionsTab } from "../log/partitions.js";
import { recordsTab } from "../records/browser.js";
import { lookupDialog } from "../records/lookup.js";
import { produceDialog } from "../records/produce.js";
import { configTab } from "./config.js";
import { growDialog } from "./dialogs.js";
import { isCompacted, recordCount, retention, topicBadges } from "./list.js";

const TABS = new Map([
  ["records", ["Records", recordsTab]],
  ["partitions", ["Partitions", partitionsTab]],
  ["groups", ["Groups", (view, topic) => groupsTable(view, topic.name)]],
  ["history", ["History", historyTab]],
  ["settings", ["Settings", configTab]],
]);

function figures(topic) {
  const hasBucket = topic.tiered || topic.bucket_bytes > 0;
  return h(
    "section.card.stats",
    stat("Records", recordCount(topic)),
    stat("Partitions", format.number(topic.partition_count)),
    stat("Size", format.bytes(topic.size_bytes)),
    hasBucket && [
      stat("On disk", format.bytes(topic.local_bytes)),
      stat("In the bucket", format.bytes(topic.bucket_bytes)),
    ],
    stat("Retention", retention(topic)),
  );
}

/** `topic` is kept up to date, so a dialog sees it as it is when it opens. */
function actions(topic) {
  const item = (label, icon, dialog) => ({ label, icon, run: () => dialog(topic) });
  return [
    menu("Actions", [
      item("Take a snapshot", "snapshots", snapshotDialog),
      item("Fork", "fork", forkDialog),
      item("Add partitions", "plus", growDialog),
      null,
      item("Rewind", "undo", rewindDialog),
      item("Cut offsets", "cut", cutDialog),
      item("Trim old records", "trim", trimDialog),
      null,
      { ...item("Delete the topic", "trash", deleteDialog), isDanger: true },
    ]),
    button("Produce", () => produceDialog(topic), {
      icon: "send",
      kind: "primary",
      "data-shortcut": "n",
    }),
  ];
}

export function topicPage(view) {
  const {
    topic: name,
    partition,
    tab = partition === undefined ? "records" : "partitions",
  } = view.params;
  const missingTab = () => card(null, emptyState("search", "There is no such page"));
  const content = partition === undefined ? (TABS.get(tab)?.[1] ?? missingTab) : partitionTab;
  const topic = {};
  const badges = h("span.badges");
  const lookup = h(".actions");
  const changes = h(".actions");
  const below = h(
    ".stack",
    tabs([...TABS].map(([key, [label]]) => [links.topic(name, key), label, key === tab])),
  );

  async function load(signal) {
    try {
      return await api.get(path`/topics/${name}`, {}, signal);
    } catch (error) {
      if (error.code === "not_found" || error.code === "denied")
        below.hidden = changes.hidden = lookup.hidden = true;
      throw error;
    }
  }

  function render(fresh) {
    const isFirst = topic.name === undefined;
    Object.assign(topic, fresh);
    below.hidden = changes.hidden = lookup.hidden = false;
    update(badges, topicBadges(topic));
    update(
      lookup,
      isCompacted(topic) &&
        !topic.internal &&
        button("Look up a key", () => lookupDialog(topic), { icon: "key" }),
    );
    if (isFirst) {
      replace(changes, !topic.internal && actions(topic));
      below.append(...[content(view, topic)].flat());
    }
    return figures(topic);
  }

  const summary = liveCards(view.signal, load, render, { everyMs: 2000 });
  return [
    pageHeader(name, { parent: ["#/topics", "Topics"], about: badges, actions: [lookup, changes] }),
    summary.element,
    below,
  ];
}
