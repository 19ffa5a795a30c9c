// The small pieces that pages are made of.
import { h } from "../core/dom.js";
import * as format from "../core/format.js";
import { icon } from "./icons.js";

/** `kind` is primary, danger, quiet or small, or several of them. */
export function button(label, onclick, { icon: name, kind, ...properties } = {}) {
  return h(
    "button.button",
    { type: "button", class: kind, onclick, ...properties },
    name && icon(name),
    label,
  );
}

export function iconButton(name, label, onclick, properties = {}) {
  const named = { "aria-label": label, title: label };
  return h("button.icon-button", { type: "button", onclick, ...named, ...properties }, icon(name));
}

/** `tone` is good, warn, bad, info or accent. */
export function badge(text, tone) {
  return h("span.badge", { class: tone }, text);
}

/** A name that a user chose. Its direction does not affect the text around it. */
export function name(text) {
  return text === "" ? h("span.faint", "(empty)") : h("bdi", text);
}

export function link(href, text) {
  return h("a.name", { href, title: text.length > 40 && text }, name(text));
}

export function moment(wallMs) {
  if (wallMs == null || wallMs < 0) return format.NONE;
  return h("time", { title: `${format.time(wallMs)}\n${format.utc(wallMs)}` }, format.ago(wallMs));
}

/** Also names the browser's tab. `parent` is the [href, label] of the list that it belongs to. */
export function pageHeader(title, { parent, about, actions } = {}) {
  document.title = `${h("span", title).textContent} · Varve`;
  return h(
    "header.page-header",
    h(
      ".page-title",
      parent && [h("a.crumb", { href: parent[0] }, parent[1]), h("span.crumb-mark", "/")],
      h("h1", name(title)),
      about,
    ),
    h(".actions", actions),
  );
}

/** `items` are [href, label, isCurrent]. */
export function tabs(items) {
  const tab = ([href, label, isCurrent]) =>
    h("a.tab", { href, "aria-current": isCurrent && "page", "data-keep-focus": href }, label);
  return h("nav.tabs", { "aria-label": "Sections" }, items.map(tab));
}

export function card(title, body, aside) {
  return h("section.card", title && h("header.card-header", h("h2", title), aside), body);
}

export function stat(label, value, note) {
  return h(
    ".stat",
    h(".stat-label", label),
    h(".stat-value", value),
    note && h(".stat-note", note),
  );
}

/** `pairs` are [label, value]. False ones are left out. */
export function facts(pairs) {
  return h(
    "dl.facts",
    pairs.filter(Boolean).map(([label, value]) => [h("dt", label), h("dd", value)]),
  );
}

/** `parts` are [amount, colour class], as shares of `total`. */
export function meter(total, parts) {
  const part = ([amount, colour]) =>
    amount > 0 &&
    h("span", { class: colour, style: { width: `${Math.min(100, (100 * amount) / total)}%` } });
  return h("span.meter", { "aria-hidden": "true" }, parts.map(part));
}

export function swatch(colour, label) {
  return h("span.legend-item", h("span.swatch", { class: colour }), label);
}

/** `tone` is info, warn or bad. */
export function notice(tone, ...content) {
  const role = tone === "bad" && "alert";
  return h(
    ".notice",
    { class: tone, role },
    icon(tone === "info" ? "info" : "warning"),
    h("div", content),
  );
}

export function emptyState(iconName, title, text, action) {
  return h(
    ".empty",
    h(".empty-icon", icon(iconName)),
    h("h3", title),
    text && h("p", text),
    action,
  );
}

/** The page's filter box, which the / key focuses. */
export function searchBox(label, value, oninput) {
  const input = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    "data-shortcut": "/",
    spellcheck: "false",
    oninput: () => oninput(input.value),
  });
  input.value = value ?? "";
  return h("label.search", icon("search"), input, h("kbd", { "aria-hidden": "true" }, "/"));
}

export function toggle(label, isOn, onchange) {
  const input = h("input", {
    type: "checkbox",
    checked: isOn,
    onchange: () => onchange(input.checked),
  });
  return h("label.check", input, label);
}

/** `options` are [value, label]. */
export function select(options, value, properties = {}) {
  const element = h(
    "select",
    properties,
    options.map(([each, label]) => h("option", { value: each }, label)),
  );
  if (options.some(([each]) => each === value)) element.value = value;
  return element;
}

/** One of a few choices. `options` are [value, label]. */
export function segmented(label, options, value, onchange) {
  const choice = ([each, text]) =>
    h(
      "button",
      { type: "button", "aria-pressed": String(each === value), onclick: () => onchange(each) },
      text,
    );
  return h(".segmented", { role: "group", "aria-label": label }, options.map(choice));
}
