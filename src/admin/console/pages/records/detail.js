// One record, in a drawer beside the list.
import { h, replace, update } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as links from "../../core/links.js";
import { copy } from "../../ui/clipboard.js";
import { openDialog } from "../../ui/dialog.js";
import { button, facts, iconButton, notice } from "../../ui/parts.js";
import { table } from "../../ui/table.js";
import { cutDialog, rewindDialog } from "../history/removals.js";
import { fieldPreview, fieldView } from "./field.js";
import { canEdit, produceDialog } from "./produce.js";
import { isTruncated, readWhole } from "./reading.js";

const HEADER_COLUMNS = [
  { label: "Name", kind: "wraps", cell: (header) => fieldPreview(header.key) },
  { label: "Value", kind: "wraps", cell: (header) => fieldPreview(header.value) },
];

export function recordView(topic, record) {
  const { partition, offset, timestamp_ms: time, headers, header_count: headerCount } = record;
  const fileName = (part) => `${topic.name}-${partition}-${offset}.${part}`;
  return [
    facts([
      ["Partition", partition],
      ["Offset", format.number(offset)],
      ["Time", [format.preciseTime(time), time >= 0 && h("span.faint.aside", format.utc(time))]],
      record.compression !== null && [
        "Batch",
        [
          record.compression === "none"
            ? "Not compressed"
            : `Compressed with ${record.compression}`,
          record.transactional && ", transactional",
        ],
      ],
    ]),
    fieldView("Key", record.key, fileName("key")),
    fieldView("Value", record.value, fileName("value")),
    headerCount > 0 &&
      h(
        "section.field-view",
        h(
          "header",
          h("h3", "Headers"),
          h(
            "span.faint",
            headers.length < headerCount && `The first ${format.number(headers.length)} of `,
            format.number(headerCount),
          ),
        ),
        table(HEADER_COLUMNS, headers),
      ),
  ];
}

/** `records` are those around it, which j and k step through. */
export function openRecord(topic, records, first) {
  const body = h(".dialog-body");
  const footer = h("footer");
  let at = records.indexOf(first);

  function draw(record, warning) {
    const { partition, offset } = record;
    const instead = (open) => () => {
      dialog.close();
      open();
    };
    const stepper = (icon, label, by) =>
      iconButton(icon, label, () => step(by), { "aria-disabled": String(!records[at + by]) });
    const href = new URL(links.record(topic.name, partition, offset), location.href).href;
    const hadFocus = body.contains(document.activeElement);
    replace(body, warning && notice("warn", warning), recordView(topic, record));
    update(
      footer,
      stepper("up", "Previous record", -1),
      stepper("down", "Next record", 1),
      iconButton("link", "Copy a link to it", () => copy(href)),
      !topic.internal && [
        canEdit(record) &&
          button(
            "Produce a copy",
            instead(() => produceDialog(topic, record)),
            { icon: "send", key: "copy" },
          ),
        button(
          "Rewind to before it",
          instead(() => rewindDialog(topic, { partition, offset })),
          { icon: "undo", key: "rewind" },
        ),
        button(
          "Cut",
          instead(() => cutDialog(topic, { partition, first: offset, last: offset })),
          { icon: "cut", key: "cut" },
        ),
      ],
    );
    if (hadFocus) footer.firstChild.focus();
  }

  async function step(by) {
    if (!records[at + by]) return;
    at += by;
    const record = records[at];
    draw(record);
    if (!isTruncated(record)) return;
    const [whole, warning] = await readWhole(topic.name, record).then(
      (read) => [read],
      (error) => [record, error.message],
    );
    if (records[at] === record) draw(whole, warning);
  }

  step(0);
  const dialog = openDialog("Record", [body, footer], "drawer");
  dialog.addEventListener("keydown", (event) => {
    const by = { j: 1, k: -1 }[event.key];
    if (by && !event.ctrlKey && !event.metaKey) step(by);
  });
  // A drag that selects text and ends outside also counts as a click on the dialog itself.
  dialog.addEventListener("mousedown", (event) => event.target === dialog && dialog.close());
}
