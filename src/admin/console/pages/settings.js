// The table of settings that the broker and each topic have.
import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import * as format from "../core/format.js";
import { badge, emptyState, toggle } from "../ui/parts.js";
import { pagedTable, pageOf, tools } from "../ui/table.js";

/** What a large number of milliseconds or bytes comes to. Null for any other value. */
export function plainly(name, value) {
  const amount = /^\d+$/.test(value) ? Number(value) : 0;
  if (!/\.(ms|bytes)$/.test(name) || amount < 1000) return null;
  if (!Number.isSafeInteger(amount)) return "no limit";
  return name.endsWith(".ms") ? format.duration(amount) : format.bytes(amount);
}

export function settingValue(name, value) {
  if (value === null || value === "") return h("span.faint", "none");
  const plain = plainly(name, value);
  return [h("code", value), plain && h("span.faint.aside", plain)];
}

/** Settings whose source is `own` count as changed. `buttons(setting)` is optional. */
export function settingsTable(view, { path, own, buttons }) {
  const isChanged = (setting) => setting.source === own;

  async function load(query, signal) {
    const text = (query.contains ?? "").toLowerCase();
    const { items } = await api.get(path, {}, signal);
    const shown = items
      .filter((each) => `${each.name} ${each.help}`.toLowerCase().includes(text))
      .filter((each) => !view.query.changed || isChanged(each));
    return pageOf(
      shown.sort((a, b) => isChanged(b) - isChanged(a)),
      query,
    );
  }

  const source = (setting) =>
    setting.source === "default"
      ? h("span.faint", "Default")
      : badge(isChanged(setting) ? "Changed" : "From the broker", isChanged(setting) && "accent");
  const list = pagedTable(view, {
    load,
    noun: "setting",
    size: 500,
    everyMs: 15_000,
    key: (setting) => setting.name,
    filter: { label: "Filter settings" },
    toolbar: toggle("Only changed", Boolean(view.query.changed), (isOn) => {
      view.remember({ changed: isOn ? "true" : null });
      list.restart();
    }),
    columns: [
      {
        label: "Setting",
        kind: "wraps",
        cell: ({ name, help }) => [h("code.setting-name", name), h(".field-note", help)],
      },
      {
        label: "Value",
        kind: "wraps setting-value",
        cell: ({ name, value, secret }) =>
          secret ? h("span.faint", "secret") : settingValue(name, value),
      },
      { label: "Source", cell: source },
      buttons && tools(buttons),
    ],
    empty: () => emptyState("check", "Nothing is changed", "Every setting has its default."),
  });
  return list;
}
