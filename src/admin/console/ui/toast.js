import { h } from "../core/dom.js";
import { icon } from "./icons.js";

const SHOWN_MS = 6000;

export const toasts = h(".toasts", { role: "status" });

function show(tone, iconName, content) {
  const element = h(".toast", { class: tone }, icon(iconName), h("div", content));
  const expire = () => {
    if (element.matches(":hover, :focus-within")) setTimeout(expire, 1000);
    else element.remove();
  };
  toasts.append(element);
  if (toasts.childElementCount > 3) toasts.firstChild.remove();
  setTimeout(expire, SHOWN_MS);
}

export function toast(...content) {
  show("good", "check", content);
}

export function toastFailure(error) {
  show("bad", "warning", error.message);
}
