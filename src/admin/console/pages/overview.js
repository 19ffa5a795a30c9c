import * as api from "../core/api.js";
import { h, update } from "../core/dom.js";
import * as format from "../core/format.js";
import * as links from "../core/links.js";
import { go } from "../core/router.js";
import { KEPT_MS, stats } from "../core/stats.js";
import { lineChart } from "../ui/chart.js";
import { failure, live, liveCards } from "../ui/live.js";
import { badge, card, emptyState, link, notice, pageHeader, segmented, stat } from "../ui/parts.js";
import { numbers, table } from "../ui/table.js";
import { lagColumn, stateBadge } from "./groups/list.js";
import { sizeColumn } from "./topics/list.js";

const TOP_COUNT = 5;
const SPANS = [
  [60_000, "1 min"],
  [300_000, "5 min"],
  [KEPT_MS, "15 min"],
];

const perSecond = (formatValue) => (value) =>
  value == null ? format.NONE : `${formatValue(value)}/s`;
const line = (label, colour, field) => ({ label, colour, value: (sample) => sample[field] });
const latencyChart = (title, prefix) => ({
  title,
  series: [
    line("Median", "teal", `${prefix}P50`),
    line("99th percentile", "violet", `${prefix}P99`),
  ],
  formatValue: format.latency,
  least: 0.001,
});

const CHARTS = [
  {
    title: "Throughput",
    series: [line("In", "teal", "producedBytes"), line("Out", "blue", "fetchedBytes")],
    formatValue: perSecond(format.bytes),
    least: 4096,
    base: 1024,
  },
  {
    title: "Records and requests",
    series: [
      line("Records in", "teal", "producedRecords"),
      line("Requests", "ochre", "requests"),
      line("Errors", "rose", "errors"),
    ],
    formatValue: perSecond(format.compact),
    least: 4,
  },
  latencyChart("Produce latency", "produce"),
  latencyChart("Fetch latency", "fetch"),
];

let spanMs = SPANS[0][0]; // Outlasts a visit.

function summary(broker) {
  const { counters, samples } = stats;
  const cores = samples.at(-1)?.cores;
  return [
    broker.problems.map((problem) => notice("bad", problem)),
    broker.read_only &&
      notice("warn", "This broker is read-only. It serves what it restored and takes no changes."),
    h(
      "section.card.stats",
      { key: "stats" },
      stat(
        "Topics",
        format.number(broker.topic_count),
        format.count(broker.partition_count, "partition"),
      ),
      stat(
        "Stored",
        format.bytes(broker.size_bytes),
        broker.local_bytes < broker.size_bytes
          ? `${format.bytes(broker.local_bytes)} of it on disk`
          : "All on disk",
      ),
      stat(
        "Free disk",
        format.bytes(broker.disk_free_bytes),
        `of ${format.bytes(broker.disk_size_bytes)}`,
      ),
      stat(
        "Connections",
        format.number(counters?.connection_count),
        format.count(broker.listeners.length, "listener"),
      ),
      stat(
        "Memory",
        format.bytes(counters?.resident_bytes),
        cores != null && `${format.number(100 * cores)}% of a core`,
      ),
      stat(
        "Uptime",
        format.duration(broker.now_ms - broker.started_ms),
        `Version ${broker.version}`,
      ),
    ),
    broker.topic_count === 0 &&
      notice(
        "info",
        h(
          "p",
          "There are no topics yet. ",
          h("a", { href: "#/topics" }, "Create one"),
          ", or point any Kafka client at ",
          h("code", broker.listeners[0]?.address),
          ".",
        ),
      ),
  ];
}

function topList(signal, { title, path, sort, columns, href, empty }) {
  const load = (own) => api.get(path, { sort, limit: TOP_COUNT }, own);
  const open = (item) => go(href(item));
  const named = { label: "Name", kind: "fill", cell: (item) => link(href(item), item.name) };
  const render = ({ items }) =>
    items.length === 0
      ? h(".table-note", empty())
      : table([named, ...columns(items)], items, { key: href, open });
  return card(
    title,
    live(signal, load, render, { everyMs: 5000 }).element,
    h("a", { href: `#${path}?sort=${sort}` }, "See all"),
  );
}

export function overviewPage({ signal }) {
  const health = h("span");
  const spans = h("div");
  const denial = h(".stack");
  const charts = CHARTS.map((each) => lineChart(signal, each));
  const grid = h(
    ".columns",
    charts.map((each) => each.element),
  );
  const head = liveCards(
    signal,
    (own) => api.get("/broker", {}, own),
    (broker) => {
      update(
        health,
        broker.problems.length > 0 ? badge("Needs attention", "bad") : badge("Healthy", "good"),
      );
      return summary(broker);
    },
  );

  function draw() {
    const isDenied = stats.error?.code === "denied";
    grid.hidden = spans.hidden = isDenied;
    health.hidden = stats.error?.code === "unreachable";
    update(denial, isDenied && card(null, failure(stats.error)));
    update(
      spans,
      segmented("Time shown", SPANS, spanMs, (chosen) => {
        spanMs = chosen;
        draw();
      }),
    );
    for (const chart of charts) chart.show(stats.samples, spanMs);
    head.draw();
  }
  stats.addEventListener("change", draw, { signal });
  draw();

  return [
    pageHeader("Overview", { about: health, actions: spans }),
    head.element,
    denial,
    grid,
    h(
      ".columns",
      topList(signal, {
        title: "Largest topics",
        path: "/topics",
        sort: "size",
        href: (topic) => links.topic(topic.name),
        columns: (items) => [
          numbers("Records", (topic) => format.compact(topic.record_count)),
          sizeColumn(items),
        ],
        empty: () => emptyState("topics", "No topics"),
      }),
      topList(signal, {
        title: "Groups furthest behind",
        path: "/groups",
        sort: "lag",
        href: (group) => links.group(group.ref),
        columns: (items) => [{ label: "State", cell: stateBadge }, lagColumn(items)],
        empty: () => emptyState("groups", "No groups"),
      }),
    ),
  ];
}
