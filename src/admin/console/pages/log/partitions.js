// A topic's partitions tab: a small picture of each log.
import * as api from "../../core/api.js";
import { h } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as links from "../../core/links.js";
import { go, path } from "../../core/router.js";
import { emptyState } from "../../ui/parts.js";
import { numbers, pagedTable } from "../../ui/table.js";
import { legend, strip } from "./picture.js";

const PAGE_PARTITIONS = 16; // Each takes a request.
const STRIP_SPANS = 80;

export function partitionJump(topic, value) {
  const last = topic.partition_count - 1;
  const input = h("input.partition-number", {
    type: "number",
    min: 0,
    max: last,
    value,
    required: true,
    placeholder: `0 – ${last}`,
    "data-shortcut": "/",
  });
  function onsubmit(event) {
    event.preventDefault();
    go(links.partition(topic.name, input.valueAsNumber));
  }
  return h(
    "form",
    { onsubmit },
    h("label.check", value === undefined ? "Go to partition" : "Partition", input),
  );
}

export function partitionsTab(view, topic) {
  function loadLog(index, signal) {
    return api.get(
      path`/topics/${topic.name}/partitions/${index}/log`,
      { limit: STRIP_SPANS },
      signal,
    );
  }

  async function load({ skip, limit }, signal) {
    const total = topic.partition_count;
    const length = Math.max(0, Math.min(limit, total - skip));
    return {
      items: await Promise.all(Array.from({ length }, (_, i) => loadLog(skip + i, signal))),
      total,
    };
  }

  const href = (log) => links.partition(topic.name, log.partition.partition);
  return pagedTable(view, {
    load,
    noun: "partition",
    size: PAGE_PARTITIONS,
    everyMs: 5000,
    key: href,
    open: (log) => go(href(log)),
    toolbar: [partitionJump(topic), h(".end", legend())],
    columns: [
      {
        label: "Partition",
        cell: (log) => h("a.name", { href: href(log) }, log.partition.partition),
      },
      { label: "Log", kind: "log-cell", cell: strip },
      numbers("Start", ({ partition }) => format.number(partition.start_offset)),
      numbers("End", ({ partition }) => format.number(partition.end_offset)),
      numbers("Size", ({ partition }) => format.bytes(partition.size_bytes)),
      numbers("Greatest lag", ({ groups }) => format.number(groups[0]?.lag)),
    ],
    empty: () => emptyState("topics", "No partitions"),
  }).element;
}
