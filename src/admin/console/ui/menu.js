import { h } from "../core/dom.js";
import { icon } from "./icons.js";
import { button } from "./parts.js";

/** A button that opens a list of { label, icon, run, isDanger }. A null item is a rule. */
export function menu(label, items) {
  const opener = button([label, icon("down")], () => setOpen(list.hidden), {
    "aria-haspopup": "menu",
    "aria-expanded": "false",
  });
  const entry = (item) => {
    if (item === null) return h("hr");
    const onclick = () => {
      close();
      item.run();
    };
    const properties = { type: "button", role: "menuitem", tabindex: -1, onclick };
    return h(
      "button",
      { ...properties, class: item.isDanger && "danger" },
      icon(item.icon),
      item.label,
    );
  };
  const list = h(".menu-list", { role: "menu", hidden: true }, items.map(entry));
  const entries = [...list.querySelectorAll("button")];

  function setOpen(isOpen) {
    list.hidden = !isOpen;
    opener.setAttribute("aria-expanded", isOpen);
    if (isOpen) entries[0].focus();
  }

  function close() {
    opener.focus();
    setOpen(false);
  }

  function onkeydown(event) {
    const at = entries.indexOf(document.activeElement);
    const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
    if (event.key === "Escape") close();
    else if (next === undefined) return;
    else if (list.hidden) setOpen(true);
    else entries.at(next % entries.length).focus();
    event.preventDefault();
  }

  const onfocusout = (event) => root.contains(event.relatedTarget) || setOpen(false);
  // Safari does not focus a button that is clicked, which would close the list before the click.
  const onmousedown = (event) => event.preventDefault();
  const root = h(".menu", { onkeydown, onfocusout, onmousedown }, opener, list);
  return root;
}
