// The box that Ctrl+K opens, to go anywhere by name.
import * as api from "../core/api.js";
import { h, update } from "../core/dom.js";
import * as links from "../core/links.js";
import { go } from "../core/router.js";
import { showModal } from "./dialog.js";
import { icon } from "./icons.js";

const LISTS = [
  { path: "/topics", icon: "topics", kind: "Topic", href: (each) => links.topic(each.name) },
  { path: "/groups", icon: "groups", kind: "Group", href: (each) => links.group(each.ref) },
];

async function find(sections, text) {
  const pages = sections.filter(({ label }) => label.toLowerCase().includes(text.toLowerCase()));
  const search = async ({ path, href, ...rest }) => {
    const { items } = await api.get(path, { contains: text, limit: 8 });
    return items.map((each) => ({ ...rest, label: each.name, href: href(each) }));
  };
  const found = await Promise.allSettled(text === "" ? [] : LISTS.map(search));
  const all = [
    ...found.flatMap((each) => each.value ?? []),
    ...pages.map((each) => ({ ...each, kind: "Page" })),
  ];
  return all.sort((a, b) => (b.label === text) - (a.label === text));
}

export function openPalette(sections) {
  let results = [];
  let chosen = 0;
  let pending;

  function visit(result) {
    dialog.close();
    go(result.href);
  }

  function draw() {
    const option = (result, i) =>
      h(
        "li",
        {
          id: `result-${i}`,
          role: "option",
          "aria-selected": String(i === chosen),
          onclick: () => visit(result),
        },
        icon(result.icon),
        h("bdi", result.label),
        h("span.faint", result.kind),
      );
    update(
      list,
      results.length > 0 ? results.map(option) : h("li.faint", "Nothing has that name."),
    );
    input.setAttribute("aria-activedescendant", `result-${chosen}`);
    list.children[chosen]?.scrollIntoView({ block: "nearest" });
  }

  function search() {
    const own = find(sections, input.value).then((found) => {
      if (pending !== own) return;
      [results, chosen] = [found, 0];
      draw();
    });
    pending = own;
  }

  async function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step && event.key !== "Enter") return;
    event.preventDefault();
    await pending; // Keys act on the results for all that was typed before them.
    if (results.length === 0 || !dialog.open) return;
    if (!step) return visit(results[chosen]);
    chosen = (chosen + step + results.length) % results.length;
    draw();
  }

  const label = "Go to a topic, group or page";
  const list = h("ul", { id: "results", role: "listbox", "aria-label": "Results" });
  const input = h("input", {
    type: "text",
    role: "combobox",
    placeholder: label,
    spellcheck: "false",
    "aria-label": label,
    "aria-controls": list.id,
    "aria-expanded": "true",
    oninput: search,
    onkeydown,
  });
  const onclick = (event) => event.target === dialog && dialog.close();
  const dialog = showModal(h("dialog.palette", { "aria-label": "Go to", onclick }, input, list));
  search();
}
