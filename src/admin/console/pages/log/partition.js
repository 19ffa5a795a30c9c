// One partition: the large picture of its log, and the part of it that is chosen.
import * as api from "../../core/api.js";
import { h } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as links from "../../core/links.js";
import { path } from "../../core/router.js";
import { icon } from "../../ui/icons.js";
import { liveCards } from "../../ui/live.js";
import { badge, button, card, emptyState, facts, segmented } from "../../ui/parts.js";
import { layOut } from "./layout.js";
import { partitionJump } from "./partitions.js";
import { isRemnant, legend, picture, PLACES, wholeRange } from "./picture.js";

const SPANS_MAX = 200;
const ZOOM = 4;
const SCALES = [
  ["offsets", "By offsets"],
  ["bytes", "By bytes"],
];

function holeFacts({ start, end }) {
  return facts([
    ["Offsets", `${format.offsets(start, end)} (${format.number(end - start)})`],
    [
      "Why",
      "A cut, a rewind or compaction removed them. They are not reused, and consumers pass over them.",
    ],
  ]);
}

function spanFacts(span) {
  const missing = [
    span.hole_count > 0 && `${format.number(span.hole_count)} between its extents`,
    span.sparse && "some within",
  ].filter(Boolean);
  return facts([
    [
      "Offsets",
      `${format.offsets(span.start_offset, span.end_offset)} (${format.number(span.end_offset - span.start_offset)})`,
    ],
    missing.length > 0 && ["Offsets missing", missing.join(", and ")],
    ["Size", format.bytes(span.size_bytes)],
    ["Place", PLACES[span.place]],
    ["Appended", `${format.time(span.first_append_ms)} – ${format.time(span.last_append_ms)}`],
    span.blob !== null && [
      "Blob",
      [
        h("code", span.blob),
        h("span.faint.aside", `bytes ${format.offsets(span.start_pos, span.end_pos)}`),
      ],
    ],
    span.gap_bytes > 0 && [
      "Gap",
      `${format.bytes(span.gap_bytes)} of dead bytes lie before it in the blob`,
    ],
    span.aborted_count > 0 && ["Aborted", format.count(span.aborted_count, "transaction")],
  ]);
}

function partCard(topic, log, part) {
  const { span } = part;
  if (!span) return card("Hole", h(".card-body", holeFacts(part)));
  const title = [
    span.extent_count > 1 ? format.count(span.extent_count, "extent") : "Extent",
    isRemnant(part, log) && h("span.aside", badge("partly removed", "bad")),
    span.active && h("span.aside", badge("takes appends", "good")),
    part.start < log.compacted_offset && h("span.aside", badge("compacted", "accent")),
  ];
  const href = links.record(topic.name, log.partition.partition, part.start);
  const about =
    isRemnant(part, log) &&
    h(
      "p.muted",
      "A cut or a rewind removed records here. This is what is left of the batches at its edges.",
    );
  return card(title, h(".card-body", about, spanFacts(span)), h("a", { href }, "See its records"));
}

function logCard({ partition, version }) {
  const list = facts([
    ["Start offset", format.number(partition.start_offset)],
    ["Stable offset", format.number(partition.stable_offset)],
    ["End offset", format.number(partition.end_offset)],
    ["Extents", format.number(partition.extent_count)],
    [
      "Version",
      [format.number(version), h("span.faint.aside", `leader epoch ${partition.leader_epoch}`)],
    ],
  ]);
  return card("Log", h(".card-body", list));
}

/** A narrower range around `part`, or that of its own extents if it stands for several. */
function zoomedOn(part, range) {
  if (part.span?.extent_count > 1) return { start: part.start, end: part.end };
  const width = Math.max(1, Math.floor((range.end - range.start) / ZOOM));
  const centred = Math.floor((part.start + part.end - width) / 2);
  const start = Math.min(Math.max(range.start, centred), range.end - width);
  return { start, end: start + width };
}

function stepLink(topic, index, iconName, label, key) {
  const named = { "aria-label": label, title: label, "data-shortcut": key, "data-keep-focus": key };
  return (
    index >= 0 &&
    index < topic.partition_count &&
    h("a.icon-button", { href: links.partition(topic.name, index), ...named }, icon(iconName))
  );
}

export function partitionTab(view, topic) {
  const index = view.params.partition;
  let scale = view.query.scale === "bytes" ? "bytes" : "offsets";
  let zoom = null;
  let chosenOffset = null;

  async function load(signal) {
    const asked = zoom;
    const log = await api.get(
      path`/topics/${topic.name}/partitions/${index}/log`,
      { ...asked, limit: SPANS_MAX },
      signal,
    );
    const whole = wholeRange(log);
    return {
      log,
      range: asked
        ? { start: Math.max(asked.start, whole.start), end: Math.min(asked.end, whole.end) }
        : whole,
    };
  }

  function setZoom(next) {
    zoom = next;
    body.refresh();
  }

  function setScale(next) {
    scale = next;
    view.remember({ scale });
    body.draw();
  }

  function choose(part) {
    chosenOffset = Math.floor((part.start + part.end - 1) / 2);
    body.draw();
  }

  function render({ log, range }) {
    const layout = layOut(log.spans, range, scale);
    const chosen =
      layout.parts.find((part) => chosenOffset !== null && chosenOffset < part.end) ??
      layout.parts.at(-1);
    const canZoom = chosen !== undefined && range.end - range.start > 1;
    const controls = h(
      ".actions",
      button("Show all", () => setZoom(null), {
        kind: "small",
        "aria-disabled": String(zoom === null),
        "data-shortcut": "-",
      }),
      button("Zoom in", () => canZoom && setZoom(zoomedOn(chosen, range)), {
        kind: "small",
        "aria-disabled": String(!canZoom),
        "data-shortcut": "+",
      }),
      segmented("Scale", SCALES, scale, setScale),
    );
    return [
      h(
        "section.card",
        h("header.card-header", legend(), controls),
        chosen
          ? picture(log, range, layout, chosen, choose)
          : emptyState("topics", "No records here"),
      ),
      h(".columns", chosen && partCard(topic, log, chosen), logCard(log)),
    ];
  }

  const body = liveCards(view.signal, load, render, { everyMs: 2000 });
  return [
    h(
      ".actions",
      partitionJump(topic, index),
      stepLink(topic, Number(index) - 1, "left", "Previous partition", "["),
      stepLink(topic, Number(index) + 1, "right", "Next partition", "]"),
    ),
    body.element,
  ];
}
