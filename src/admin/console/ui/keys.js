// The keyboard. An element with data-shortcut is clicked, or focused, by that key. Elements with
// data-row are the stops of j and k.
import { h } from "../core/dom.js";
import { go } from "../core/router.js";
import { openDialog } from "./dialog.js";
import { openPalette } from "./palette.js";

const PAGE_KEYS = [
  [["Ctrl", "K"], "Go to a topic, group or page"],
  [["/"], "Filter this page"],
  [["j"], "Next row"],
  [["k"], "Previous row"],
  [["Enter"], "Open the row"],
  [["["], "Previous page of rows"],
  [["]"], "Next page of rows"],
  [["n"], "New topic, record, snapshot or user"],
  [["l"], "Start or stop the live tail"],
  [["t"], "Switch the theme"],
  [["Ctrl", "Enter"], "Submit a form"],
  [["?"], "This list"],
];

export function showShortcuts(sections) {
  const entry = ([keys, text]) =>
    h(
      "li",
      text,
      h(
        "span",
        keys.map((key) => h("kbd", key)),
      ),
    );
  const places = sections.map(({ key, label }) => [["g", key], label]);
  openDialog(
    "Keyboard shortcuts",
    h(".dialog-body.shortcuts", h("ul", PAGE_KEYS.map(entry)), h("ul", places.map(entry))),
    "wide",
  );
}

function moveByRows(step) {
  const rows = [...document.querySelectorAll("main [data-row]")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  const row = at < 0 ? rows[0] : rows[at + step];
  const stops = "a, button, [tabindex]";
  (row?.matches(stops) ? row : row?.querySelector(stops))?.focus();
}

function press(key) {
  const target = [...document.querySelectorAll("[data-shortcut]")].find(
    (each) => each.dataset.shortcut === key,
  );
  if (target instanceof HTMLInputElement) target.select();
  if (target instanceof HTMLInputElement) target.focus();
  else target?.click();
  return target !== undefined;
}

export function listenToKeys(sections) {
  let previousKey = null;

  function handle({ key, target, ctrlKey, metaKey, altKey }) {
    const isAfterG = previousKey === "g";
    previousKey = null;
    if (document.querySelector("dialog[open]") || !document.querySelector(".sidebar")) return false;
    if (key === "k" && (ctrlKey || metaKey)) return openPalette(sections);
    // Ctrl with Alt is AltGr, with which some layouts type brackets.
    if (metaKey || ctrlKey !== altKey) return false;

    const isInRow = target.closest("[data-row]") !== null;
    if (key === "ArrowDown" && (isInRow || target.type === "search")) return moveByRows(1);
    if (key === "ArrowUp" && isInRow) return moveByRows(-1);
    if (target.matches("input:not([type=checkbox]), textarea, select")) {
      if (key === "Escape" && target.value === "") target.blur();
      return false;
    }

    const section = isAfterG && sections.find((each) => each.key === key);
    if (section) return go(section.href);
    if (key === "j" || key === "k") return moveByRows(key === "j" ? 1 : -1);
    previousKey = key;
    return press(key);
  }

  document.addEventListener("keydown", (event) => {
    if (!event.defaultPrevented && handle(event) !== false) event.preventDefault();
  });
}
