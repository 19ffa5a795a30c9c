// Shows a key, a value or a header, which may be null, text, JSON or any bytes.
import { hexDump, toArray, toHex } from "../../core/bytes.js";
import { h, update } from "../../core/dom.js";
import * as format from "../../core/format.js";
import { isJson, layOut } from "../../core/json.js";
import { shorten } from "../../core/text.js";
import { copy, download } from "../../ui/clipboard.js";
import { badge, iconButton, segmented } from "../../ui/parts.js";

// Beyond these a browser is slow to lay a value out. A download has all of it.
const PREVIEW_CHARACTERS = 240;
const TEXT_CHARACTERS = 128 * 1024;
const HEX_BYTES = 16 * 1024;
const COLOURED_PIECES = 10_000;

/** One line. */
export function fieldPreview(field) {
  if (field === null) return h("i.faint", "null");
  if (field.size_bytes === 0) return h("i.faint", "empty");
  if (field.text === undefined)
    return [
      badge("binary"),
      h("code.muted.aside", shorten(toHex(toArray(field).subarray(0, 81)), PREVIEW_CHARACTERS)),
    ];
  return h("code", shorten(field.text, PREVIEW_CHARACTERS).replaceAll("\n", "↵"));
}

function colouredJson(text) {
  const pieces = layOut(text);
  if (pieces.length > COLOURED_PIECES) return pieces.map(([, piece]) => piece).join("");
  return pieces.map(([kind, piece]) =>
    kind ? h("span", { class: `json-${kind}` }, piece) : piece,
  );
}

/** The content in one form, and whether that is all of it. */
function content(field, form) {
  if (form === "JSON") return [colouredJson(field.text), true];
  if (form === "Hex")
    return [hexDump(toArray(field).subarray(0, HEX_BYTES)), field.size_bytes <= HEX_BYTES];
  const text = field.text ?? new TextDecoder("utf-8", { ignoreBOM: true }).decode(toArray(field));
  return [shorten(text, TEXT_CHARACTERS), text.length <= TEXT_CHARACTERS];
}

export function fieldView(label, field, fileName) {
  if (field === null || field.size_bytes === 0) {
    return h("section.field-view", h("header", h("h3", label), fieldPreview(field)));
  }
  const isText = field.text !== undefined;
  const forms = isText ? ["Text", "Hex"] : ["Hex", "Text"];
  if (isText && field.text.length <= TEXT_CHARACTERS && isJson(field.text)) forms.unshift("JSON");
  const element = h("section.field-view", { "aria-label": label });

  function show(form) {
    const [shown, isAll] = content(field, form);
    const tools = !field.truncated && [
      iconButton("copy", `Copy the ${label.toLowerCase()}${isText ? "" : " as base64"}`, () =>
        copy(field.text ?? field.base64),
      ),
      iconButton("download", `Download the ${label.toLowerCase()}`, () =>
        download(fileName, toArray(field)),
      ),
    ];
    update(
      element,
      h(
        "header",
        h("h3", label),
        h("span.faint", format.bytes(field.size_bytes)),
        segmented(
          `Form of the ${label.toLowerCase()}`,
          forms.map((each) => [each, each]),
          form,
          show,
        ),
        tools,
      ),
      h("pre", { key: form, tabindex: 0, class: form === "Hex" && "unwrapped" }, shown),
      (field.truncated || !isAll) &&
        h(
          "p.faint",
          "Only the start is shown.",
          !field.truncated && " Download it to see the rest.",
        ),
    );
  }
  show(forms[0]);
  return element;
}
