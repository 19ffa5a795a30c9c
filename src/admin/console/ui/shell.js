// The frame around every page: navigation, who is logged in, and whether the broker answers.
import { connection, hasAuthorization } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { icon } from "./icons.js";
import { showShortcuts } from "./keys.js";
import { openPalette } from "./palette.js";
import { button, iconButton, notice } from "./parts.js";

export const SECTIONS = [
  { label: "Overview", href: "#/", icon: "overview", key: "o" },
  { label: "Topics", href: "#/topics", icon: "topics", key: "t" },
  { label: "Groups", href: "#/groups", icon: "groups", key: "g" },
  { label: "Transactions", href: "#/transactions", icon: "transactions", key: "x" },
  { label: "Snapshots", href: "#/snapshots", icon: "snapshots", key: "s" },
  { label: "Access", href: "#/access", icon: "security", key: "a" },
  { label: "Cluster", href: "#/cluster", icon: "cluster", key: "c" },
  { label: "Broker", href: "#/broker", icon: "broker", key: "b" },
];

export function brand(size) {
  return h(
    "a.brand",
    { href: "#/" },
    h("img", { src: "console/icon.svg", alt: "", width: size, height: size }),
    "Varve",
  );
}

function connectionState(signal, caller) {
  const who = h(".who", { title: caller.principal });
  const outage = h(".outage");
  const show = (isReached) => {
    const label = caller.login_required ? caller.principal.replace(/^User:/, "") : "Connected";
    update(
      who,
      h("span.dot", { class: isReached ? "good" : "bad" }),
      isReached ? h("bdi", label) : "Offline",
    );
    const advice =
      "Check that varved is running. What is shown may be old; the console keeps trying.";
    update(
      outage,
      !isReached &&
        notice("bad", h("b", `The broker at ${location.host} does not answer. `), advice),
    );
  };
  connection.addEventListener("reached", () => show(true), { signal });
  connection.addEventListener("unreachable", () => show(false), { signal });
  show(true);
  return { who, outage };
}

/** Returns the element, and `show(section, content)` to put a page in it. */
export function shell(signal, caller, logOut) {
  const main = h("main", { tabindex: -1 });
  const places = SECTIONS.map((each) => h("a", { href: each.href }, icon(each.icon), each.label));
  const { who, outage } = connectionState(signal, caller);
  const isApple = /Mac|iPhone|iPad/.test(navigator.platform);
  const sidebar = h(
    "aside.sidebar",
    brand(26),
    h(
      "button.jump",
      { type: "button", onclick: () => openPalette(SECTIONS) },
      icon("search"),
      "Go to…",
      h("kbd", isApple ? "⌘K" : "Ctrl K"),
    ),
    h("nav", { "aria-label": "Main" }, places),
    h(
      ".sidebar-foot",
      who,
      iconButton("keyboard", "Keyboard shortcuts", () => showShortcuts(SECTIONS), {
        "data-shortcut": "?",
      }),
      iconButton(
        "theme",
        "Switch the theme",
        () => document.dispatchEvent(new Event("toggle-theme")),
        { "data-shortcut": "t" },
      ),
      hasAuthorization() && iconButton("logout", "Log out", logOut),
    ),
  );

  function show(section, content) {
    for (const place of places) place.ariaCurrent = place.hash === `#/${section}` ? "page" : null;
    const kept = document.activeElement?.dataset.keepFocus;
    main.replaceChildren(...[content].flat().filter(Boolean));
    const same = [...main.querySelectorAll("[data-keep-focus]")].find(
      (each) => each.dataset.keepFocus === kept,
    );
    (same ?? main).focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  const skip = button("Skip to the page", () => main.focus(), { kind: "skip" });
  return { element: h(".shell", skip, sidebar, h("div", outage, main)), show };
}
