import * as api from "../core/api.js";
import { toBase64 } from "../core/bytes.js";
import { h, replace, update } from "../core/dom.js";
import { textField } from "../ui/fields.js";
import { button, notice, segmented } from "../ui/parts.js";
import { brand } from "../ui/shell.js";

function parseToken(text) {
  if (!/^[\w.~+/=-]+$/.test(text.trim())) throw new Error("That is not a token.");
  return text.trim();
}

/** Calls `done` with the caller, once the broker has accepted the login. */
export function loginPage(done, reason) {
  document.title = "Log in · Varve";
  const user = textField("User", { autocomplete: "username" });
  const password = textField("Password", { type: "password", autocomplete: "current-password" });
  const token = textField("Token", {
    type: "password",
    hint: "A JWT, as for OAUTHBEARER.",
    parse: parseToken,
  });
  const chooser = h("div");
  const message = h(".form-failure", reason && notice("warn", reason));

  function choose(method) {
    user.element.hidden = password.element.hidden = method !== "password";
    token.element.hidden = method !== "token";
    update(
      chooser,
      segmented(
        "Method",
        [
          ["password", "With a password"],
          ["token", "With a token"],
        ],
        method,
        choose,
      ),
    );
  }

  function authorization() {
    if (!token.element.hidden) return `Bearer ${token.read()}`;
    return `Basic ${toBase64(new TextEncoder().encode(`${user.read()}:${password.read()}`))}`;
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    replace(message);
    try {
      api.setAuthorization(authorization());
      done(await api.get("/whoami"));
    } catch (error) {
      api.setAuthorization(null);
      if (!error.isShown) replace(message, notice("bad", error.message));
    } finally {
      form.ariaBusy = null;
    }
  }

  const form = h(
    "form.card",
    { onsubmit, novalidate: true },
    h("h1", "Log in"),
    chooser,
    [user, password, token].map((each) => each.element),
    message,
    !isSecureContext &&
      notice("warn", "This connection has no TLS, so others on the network can read your login."),
    button("Log in", null, { type: "submit", kind: "primary" }),
  );
  choose("password");
  queueMicrotask(() => user.input.focus());
  return h("main.login", brand(34), form);
}
