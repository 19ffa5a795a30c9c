// Draws a partition's log: its extents by where they are, its holes, and where groups stand.
import { h } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as links from "../../core/links.js";
import { link, swatch } from "../../ui/parts.js";
import { layOut, ticksOf } from "./layout.js";

const GROUP_LANES_MAX = 12;
const TICK_DISTANCE = 0.12;

export const PLACES = {
  disk: "On disk",
  both: "On disk and in the bucket",
  bucket: "In the bucket",
  mixed: "Partly in the bucket",
};

const percent = (share) => `${(100 * share).toFixed(3)}%`;
const between = (left, right) => ({ left: percent(left), width: percent(right - left) });

export function wholeRange({ partition }) {
  return { start: partition.start_offset, end: partition.end_offset };
}

/** Whether a part is the small extent in which a cut or a rewind left the rest of its batches. */
export function isRemnant({ span, start }, log) {
  return span?.sparse === true && span.extent_count === 1 && start >= log.compacted_offset;
}

function describe(part, log) {
  const { start, end, span } = part;
  const offsets = `offsets ${format.offsets(start, end)}`;
  if (!span) return `Hole: ${offsets}`;
  const what = isRemnant(part, log) ? "Partly removed" : PLACES[span.place];
  return `${what}: ${offsets}, ${format.bytes(span.size_bytes)}`;
}

function classesOf(part, log) {
  const { span, start } = part;
  if (!span) return "log-hole";
  if (isRemnant(part, log)) return "log-remnant";
  return [
    "log-extent",
    `place-${span.place}`,
    start < log.compacted_offset && "compacted",
    span.hole_count > 0 && "holed",
  ];
}

export function legend() {
  return h(
    ".legend",
    swatch("place-disk", "Disk"),
    swatch("place-both", "Disk and bucket"),
    swatch("place-bucket", "Bucket"),
    swatch("compacted", "Compacted"),
    swatch("log-remnant", "Partly removed"),
    swatch("log-hole", "Hole"),
    swatch("violet round", "Group"),
  );
}

/** A small picture, for a row of a table. */
export function strip(log) {
  const { parts, placeOf } = layOut(log.spans, wholeRange(log), "offsets");
  if (parts.length === 0) return h("span.faint", "Empty");
  const block = (part) =>
    h("span", {
      class: classesOf(part, log),
      title: describe(part, log),
      style: between(part.left, part.left + part.width),
    });
  const pin = (group) =>
    h("span.log-pin", {
      title: `${group.name}: lag ${format.number(group.lag)}`,
      style: { left: percent(placeOf(group.offset)) },
    });
  const label = `${format.count(log.partition.extent_count, "extent")}, ${format.count(log.groups.length, "group")}`;
  return h(
    ".log-strip",
    { role: "img", "aria-label": label },
    parts.map(block),
    log.groups.slice(0, GROUP_LANES_MAX).map(pin),
  );
}

function lane(label, content, note, properties) {
  return h(
    ".log-lane",
    properties ?? {},
    h(".log-label", label),
    h(".log-track", content),
    h(".log-note", note),
  );
}

/** One bar for each run of neighbouring parts that pass `test`. */
function bars(parts, test, colour) {
  const runs = [];
  for (const [i, part] of parts.entries()) {
    if (!test(part)) continue;
    if (i === 0 || !test(parts[i - 1])) runs.push({ left: part.left });
    runs.at(-1).right = part.left + part.width;
  }
  return runs.map(({ left, right }) =>
    h("span.log-bar", { class: colour, style: between(left, right) }),
  );
}

/** A gap has no offsets, so it is a mark where the extent after it begins. */
function gapsLane(parts) {
  const after = parts.filter((part) => part.span?.gap_bytes > 0);
  const mark = ({ span, left }) =>
    h("span.log-gap", {
      title: `${format.bytes(span.gap_bytes)} of dead bytes`,
      style: { left: percent(left) },
    });
  const totalBytes = after.reduce((sum, { span }) => sum + span.gap_bytes, 0);
  return (
    after.length > 0 &&
    lane("Gaps", after.map(mark), `${format.bytes(totalBytes)} dead`, { key: "gaps" })
  );
}

function extentsLane(log, parts, chosen, choose) {
  function onkeydown(event) {
    const at = parts.indexOf(chosen);
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: parts.length - 1 }[
      event.key
    ];
    if (next === undefined) return;
    event.preventDefault();
    if (parts[next]) choose(parts[next]);
  }
  const block = (part) =>
    h("span", {
      id: `part-${part.start}`,
      key: part.start,
      role: "option",
      class: classesOf(part, log),
      title: describe(part, log),
      style: between(part.left, part.left + part.width),
      "aria-label": describe(part, log),
      "aria-selected": String(part === chosen),
      onclick: () => choose(part),
    });
  const properties = {
    tabindex: 0,
    role: "listbox",
    "aria-label": "Extents and holes",
    "aria-orientation": "horizontal",
    "aria-activedescendant": `part-${chosen.start}`,
    onkeydown,
  };
  return lane(
    "Extents",
    h(".log-extents", properties, parts.map(block)),
    format.bytes(log.partition.size_bytes),
    { key: "extents" },
  );
}

function groupLane(group, placeOf, range) {
  const left = placeOf(group.offset);
  const isInView = group.offset >= range.start && group.offset <= range.end;
  return lane(
    link(links.group(group.ref), group.name),
    [
      h("span.log-lag", { style: between(left, 1) }),
      isInView &&
        h("span.log-pin", {
          title: `Offset ${format.number(group.offset)}`,
          style: { left: percent(left) },
        }),
    ],
    group.lag > 0 ? `${format.number(group.lag)} behind` : "Up to date",
    { key: `group ${group.ref}`, class: "log-group" },
  );
}

/** The large picture, of a `layout` of `range`. `chosen` is one of its parts. */
export function picture(log, range, { parts, placeOf }, chosen, choose) {
  const { partition, groups } = log;
  const spanLane = (label, colour, start, end) =>
    end > start &&
    lane(
      label,
      h("span.log-bar", { class: colour, style: between(placeOf(start), placeOf(end)) }),
      format.count(end - start, "offset"),
      { key: label },
    );
  const placeLane = (label, colour, field) =>
    lane(
      label,
      bars(parts, (part) => part.span?.[field] > 0, colour),
      format.bytes(partition[field]),
      { key: label },
    );
  const tick = ({ offset, left }) =>
    h("span.log-tick", { style: { left: percent(left) } }, format.number(offset));
  const more = groups.length - GROUP_LANES_MAX;
  return h(
    ".log-picture",
    lane(null, ticksOf(parts, TICK_DISTANCE).map(tick), null, { key: "axis", class: "log-axis" }),
    extentsLane(log, parts, chosen, choose),
    placeLane("On disk", "place-disk", "local_bytes"),
    partition.bucket_bytes > 0 && placeLane("In the bucket", "place-bucket", "bucket_bytes"),
    spanLane(
      "Compacted",
      "compacted",
      partition.start_offset,
      Math.min(log.compacted_offset, partition.end_offset),
    ),
    spanLane("Not yet stable", "rose", partition.stable_offset, partition.end_offset),
    gapsLane(parts),
    groups.length > 0 && h("hr"),
    groups.slice(0, GROUP_LANES_MAX).map((group) => groupLane(group, placeOf, range)),
    more > 0 &&
      lane(h("span.faint", `and ${format.number(more)} more`), null, null, { key: "more" }),
  );
}
