// A topic's records tab: where to start, a filter, and the records in pages or live.
import { h, replace, update } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as parse from "../../core/parse.js";
import { debounce, poll } from "../../core/poll.js";
import { failure, loading } from "../../ui/live.js";
import {
  badge,
  button,
  emptyState,
  iconButton,
  searchBox,
  select,
  toggle,
} from "../../ui/parts.js";
import { numbers, pager, table } from "../../ui/table.js";
import { openRecord } from "./detail.js";
import { fieldPreview } from "./field.js";
import { produceDialog } from "./produce.js";
import { advanceTail, fillPage, newPage, newTail, recordKey } from "./reading.js";

const TAIL_EVERY_MS = 500;
const PAGES_KEPT = 200;
const STARTS = [
  ["newest", "Newest first"],
  ["oldest", "Oldest first"],
  ["offset", "From an offset"],
  ["time", "From a time"],
];

/** What the address asks for, in the API's terms. Null while the offset or time is missing. */
function readQuery({ from, at = "", partitions, filter, uncommitted, live }) {
  const wanted = {
    contains: filter || undefined,
    partitions: partitions ? parse.partitions(partitions) : undefined,
    isolation: uncommitted ? "read_uncommitted" : undefined,
  };
  if (live || !["oldest", "offset", "time"].includes(from))
    return { wanted, position: { direction: "backward" } };
  if (from === "oldest") return { wanted, position: {} };
  if (!at) return null;
  return {
    wanted,
    position:
      from === "offset" ? { offset: parse.wholeNumber(at) } : { timestamp_ms: parse.time(at) },
  };
}

function toolbar(view, restart, pause) {
  const restartSoon = debounce(250, restart);
  const set = (values, then = restart) => {
    view.remember(values);
    follow();
    then();
  };
  const typed = (key, properties) => {
    const input = h("input", {
      type: "text",
      spellcheck: "false",
      ...properties,
      oninput: () => set({ [key]: input.value }, restartSoon),
    });
    input.value = view.query[key] ?? "";
    return input;
  };
  const at = typed("at", { class: "record-position" });
  const from = select(STARTS, view.query.from, {
    "aria-label": "Where to start",
    onchange() {
      at.value = "";
      set({ from: from.value, at: null, live: null });
    },
  });
  const liveButton = h("span");

  function follow() {
    const isLive = Boolean(view.query.live);
    at.hidden = from.value !== "offset" && from.value !== "time";
    at.ariaLabel = from.value === "time" ? "Time" : "Offset";
    at.placeholder = from.value === "time" ? "-15m or 2026-03-01 14:05" : "Offset";
    const onclick = () => {
      from.value = "newest";
      set({ from: null, at: null, live: isLive ? null : "true" }, isLive ? pause : restart);
    };
    update(
      liveButton,
      button("Live tail", onclick, {
        icon: isLive ? "pause" : "play",
        "aria-pressed": String(isLive),
        "data-shortcut": "l",
      }),
    );
  }
  follow();

  return h(
    ".toolbar",
    searchBox("Filter keys, values and headers", view.query.filter, (filter) =>
      set({ filter }, restartSoon),
    ),
    from,
    at,
    typed("partitions", {
      class: "record-partitions",
      placeholder: "All partitions",
      "aria-label": "Partitions",
    }),
    toggle("Uncommitted", Boolean(view.query.uncommitted), (isOn) =>
      set({ uncommitted: isOn ? "true" : null }),
    ),
    h(
      ".actions.end",
      iconButton("refresh", "Read again", () => restart()),
      liveButton,
    ),
  );
}

function recordsTable(topic, items) {
  const open = (record) => openRecord(topic, items, record);
  const opener = (record) =>
    h(
      "button.record-offset",
      { type: "button", onclick: () => open(record) },
      format.number(record.offset),
    );
  const columns = [
    {
      label: "Time",
      cell: (record) =>
        h(
          "span.muted",
          { title: format.utc(record.timestamp_ms) },
          format.preciseTime(record.timestamp_ms),
        ),
    },
    numbers("Partition", (record) => record.partition),
    numbers("Offset", opener),
    { label: "Key", kind: "record-key", cell: (record) => fieldPreview(record.key) },
    { label: "Value", kind: "fill record-value", cell: (record) => fieldPreview(record.value) },
    numbers("Size", (record) => h("span.muted", format.bytes(record.value?.size_bytes))),
  ];
  return table(columns, items, { key: recordKey, open });
}

function nothingFound(topic, { wanted, position }) {
  if (wanted.contains)
    return emptyState(
      "search",
      "No record matches",
      "The filter looks for this text in keys, values and headers.",
    );
  if (position.offset !== undefined || position.timestamp_ms !== undefined)
    return emptyState("seek", "No records from there on");
  const produce =
    !topic.internal && button("Produce a record", () => produceDialog(topic), { icon: "send" });
  return emptyState(
    "topics",
    "No records",
    "Turn on the live tail to see them as they arrive.",
    produce,
  );
}

/** Shows pages in `body` until `signal` aborts. */
function browse(signal, body, topic, query) {
  const pages = [newPage(query.position)];
  let firstNumber = 1;
  let shown = pages[0];
  let reading = null;

  function draw() {
    const at = pages.indexOf(shown);
    const { items, scannedCount, isDone } = shown;
    const isSearch = query.wanted.contains !== undefined;
    const isStopped = !reading && !isDone && shown.isStopped;
    if (items.length === 0 && reading && !isSearch) return;
    if (items.length === 0 && isDone && at === 0)
      return update(body, h(".table-note", nothingFound(topic, query)));
    const status = [
      `Page ${format.number(firstNumber + at)} · ${format.count(items.length, "record")}`,
      isSearch && ` of ${format.number(scannedCount)} searched`,
      isSearch && reading && button("Stop searching", stop, { kind: "small aside" }),
      isStopped && button("Search on", () => show(shown), { kind: "small aside" }),
    ];
    update(
      body,
      items.length > 0 ? recordsTable(topic, [...items]) : reading && loading(),
      pager(
        status,
        at > 0 && (() => show(pages[at - 1])),
        !isDone && !reading && !isStopped && (() => show(pages[at + 1] ?? addPage())),
      ),
    );
  }

  function addPage() {
    pages.push(newPage(shown.position));
    if (pages.length > PAGES_KEPT) {
      pages.shift();
      firstNumber++;
    }
    return pages.at(-1);
  }

  function stop() {
    reading.abort();
    reading = null;
    shown.isStopped = true;
    draw();
  }

  async function show(page) {
    reading?.abort();
    const own = (reading = new AbortController());
    const both = AbortSignal.any([signal, own.signal]);
    shown = Object.assign(page, { isStopped: false });
    draw();
    try {
      await fillPage(topic.name, query.wanted, page, both, draw);
      reading = null;
      draw();
    } catch (error) {
      const retry = () => show(page);
      if (!both.aborted) update(body, h(".table-note", failure(error, retry)));
    }
  }
  show(shown);
}

/** Shows the newest records in `body` until `signal` aborts. */
function follow(signal, body, topic, query) {
  let tail = newTail();
  poll(signal, TAIL_EVERY_MS, async (own) => {
    try {
      await advanceTail(topic.name, query.wanted, tail, own);
    } catch (error) {
      if (own.aborted || error.code === "unreachable") return;
      tail = newTail();
      return update(body, h(".table-note", failure(error)));
    }
    const status = [
      badge([h("span.dot.pulsing"), "Live"], "good"),
      h(
        "span.aside",
        `The newest ${format.count(tail.items.length, "record")}.`,
        tail.hasSkipped && " They arrive faster than they are read, so some are passed over.",
      ),
    ];
    const waiting = () => h(".table-note", emptyState("overview", "Waiting for records"));
    update(
      body,
      h(".tail-status", { key: "status" }, status),
      tail.items.length > 0 ? recordsTable(topic, tail.items) : waiting(),
    );
  });
}

export function recordsTab(view, topic) {
  const body = h(".table-body.records");
  let current = null;

  function restart() {
    current?.abort();
    current = new AbortController();
    if (view.signal.aborted) return;
    const note = (icon, title, text) =>
      replace(body, h(".table-note", emptyState(icon, title, text)));
    let query;
    try {
      query = readQuery(view.query);
    } catch (error) {
      return note("warning", "That is not understood", error.message);
    }
    if (query === null) {
      return note("seek", view.query.from === "time" ? "Give a time" : "Give an offset");
    }
    body.classList.toggle("live", Boolean(view.query.live));
    const show = view.query.live ? follow : browse;
    show(AbortSignal.any([view.signal, current.signal]), body, topic, query);
  }

  // The records stay, since whoever pauses has seen one to look at.
  function pause() {
    const status = body.querySelector(".tail-status");
    if (!status || !body.querySelector("table")) return restart();
    current.abort();
    replace(
      status,
      badge("Paused"),
      button("Read the newest", () => restart(), { kind: "small aside" }),
    );
  }

  replace(body, loading());
  restart();
  return h("section.card", toolbar(view, restart, pause), body);
}
