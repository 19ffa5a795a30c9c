// A part of a page that loads data and keeps it fresh, with its loading and failed states.
import { h, update } from "../core/dom.js";
import { poll } from "../core/poll.js";
import { button, emptyState } from "./parts.js";

const FAILURES = {
  denied: ["lock", "You may not see this"],
  not_found: ["search", "Not found"],
  disabled: ["info", "This is turned off"],
  invalid: ["warning", "That cannot be shown"],
  unreachable: ["warning", "No connection"],
};
// Asking again would not help, and a denial goes to the audit log each time.
const LASTING = ["denied", "disabled", "invalid"];

export function loading() {
  return h(
    ".loading",
    { role: "progressbar", "aria-label": "Loading" },
    h("span"),
    h("span"),
    h("span"),
  );
}

export function failure(error, retry) {
  const [icon, title] = FAILURES[error.code] ?? ["warning", "Something went wrong"];
  const action = retry && button("Try again", () => retry(), { icon: "refresh" });
  return h(".failure", { role: "alert" }, emptyState(icon, title, error.message, action));
}

/**
 * Shows `render(data)` for what `load(signal)` gives, under the rules of `update`. While the broker
 * is out of reach, the last data stays. Returns the element, `refresh()` to load now, and `draw()`
 * to render the same data again. `frame` wraps the loading and failed states.
 */
export function live(
  signal,
  load,
  render,
  { everyMs = 3000, element = h("div"), frame = (state) => state } = {},
) {
  let data;
  let isGivenUp = false;
  const draw = () => data !== undefined && update(element, render(data));

  const run = poll(signal, everyMs, async (own) => {
    if (isGivenUp) return;
    try {
      data = await load(own);
      draw();
    } catch (error) {
      if (own.aborted || (error.code === "unreachable" && data !== undefined)) return;
      data = undefined;
      isGivenUp = LASTING.includes(error.code);
      update(element, frame(failure(error, refresh)));
      if (error.code === undefined) throw error; // A fault of the console's own.
    }
  });

  function refresh() {
    isGivenUp = false;
    return run();
  }

  update(element, frame(loading()));
  return { element, refresh, draw };
}

/** As `live`, for a `render` that gives whole cards. */
export function liveCards(signal, load, render, options) {
  const frame = (state) => h("section.card", { key: "state" }, state);
  return live(signal, load, render, { element: h(".stack"), frame, ...options });
}
