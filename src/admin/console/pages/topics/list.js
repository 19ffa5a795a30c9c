import * as api from "../../core/api.js";
import { h } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as links from "../../core/links.js";
import { go } from "../../core/router.js";
import {
  badge,
  button,
  emptyState,
  link,
  meter,
  pageHeader,
  tabs,
  toggle,
} from "../../ui/parts.js";
import { numbers, pagedTable } from "../../ui/table.js";
import { deletedTable } from "../history/deleted.js";
import { createDialog } from "./dialogs.js";

export function isCompacted(topic) {
  return topic.cleanup_policy.includes("compact");
}

export function topicBadges(topic) {
  return [
    topic.internal && badge("internal"),
    isCompacted(topic) && badge("compacted", "accent"),
    topic.bucket_bytes > 0 && badge("tiered", "info"),
  ];
}

export function recordCount(topic) {
  const title =
    "Counted in offsets. Compaction, cuts, rewinds and transactions leave fewer records.";
  return h(
    "span",
    { title },
    isCompacted(topic) && topic.record_count > 0 && "≤ ",
    format.number(topic.record_count),
  );
}

export function retention(topic) {
  if (!topic.cleanup_policy.includes("delete")) return "By key";
  const limits = [
    topic.retention_ms >= 0 &&
      Number.isSafeInteger(topic.retention_ms) &&
      format.duration(topic.retention_ms),
    topic.retention_bytes >= 0 && format.bytes(topic.retention_bytes),
  ];
  return limits.filter(Boolean).join(" or ") || "For ever";
}

/** Its bars compare the `items` with each other, and show where their bytes are. */
export function sizeColumn(items, sort) {
  const most = Math.max(1, ...items.map((each) => each.size_bytes));
  const cell = ({ size_bytes: size, local_bytes: local, bucket_bytes: bucket }) =>
    h(
      "span.metered",
      { title: `${format.bytes(local)} on disk, ${format.bytes(bucket)} in the bucket` },
      format.bytes(size),
      meter(most, [
        [size - local, "place-bucket"],
        [local + bucket - size, "place-both"],
        [size - bucket, "place-disk"],
      ]),
    );
  return numbers("Size", cell, sort);
}

function topicsTable(view) {
  const list = pagedTable(view, {
    load: (query, signal) =>
      api.get("/topics", { ...query, internal: view.query.internal }, signal),
    noun: "topic",
    key: (topic) => topic.name,
    open: (topic) => go(links.topic(topic.name)),
    filter: { label: "Filter topics" },
    toolbar: toggle("Show internal topics", Boolean(view.query.internal), (isOn) => {
      view.remember({ internal: isOn ? "true" : null });
      list.restart();
    }),
    columns: (items) => [
      {
        label: "Name",
        sort: "name",
        kind: "fill",
        cell: (topic) => [link(links.topic(topic.name), topic.name), topicBadges(topic)],
      },
      numbers("Partitions", (topic) => format.number(topic.partition_count), "partitions"),
      numbers("Records", (topic) => recordCount(topic), "records"),
      numbers("Retention", (topic) => h("span.muted", retention(topic))),
      sizeColumn(items, "size"),
    ],
    empty: () =>
      emptyState(
        "topics",
        "No topics yet",
        "A topic holds records in one or more partitions.",
        button("Create a topic", createDialog, { icon: "plus" }),
      ),
  });
  return list.element;
}

export function topicsPage(view) {
  const isOnDeleted = view.query.tab === "deleted";
  return [
    pageHeader("Topics", {
      actions: button("New topic", createDialog, {
        icon: "plus",
        kind: "primary",
        "data-shortcut": "n",
      }),
    }),
    tabs([
      ["#/topics", "Current", !isOnDeleted],
      ["#/topics?tab=deleted", "Recently deleted", isOnDeleted],
    ]),
    isOnDeleted ? deletedTable(view) : topicsTable(view),
  ];
}
