import * as api from "../../core/api.js";
import { h } from "../../core/dom.js";
import { path, withQuery } from "../../core/router.js";
import { formDialog, previewDialog } from "../../ui/dialog.js";
import { textField } from "../../ui/fields.js";
import { badge, button, emptyState, iconButton, name, notice } from "../../ui/parts.js";
import { pagedTable, tools } from "../../ui/table.js";
import { toast } from "../../ui/toast.js";
import { accessFrame } from "./frame.js";

function passwordFields() {
  const secret = { type: "password", autocomplete: "new-password" };
  const first = textField("Password", secret);
  const again = textField("Password again", {
    ...secret,
    parse(text) {
      if (text !== first.input.value) throw new Error("The two passwords differ.");
      return text;
    },
  });
  return { elements: [first.element, again.element], read: () => first.read() && again.read() };
}

function createDialog(done) {
  const user = textField("Name");
  const password = passwordFields();
  formDialog({
    title: "New user",
    submitLabel: "Create",
    body: [
      user.element,
      password.elements,
      h("p.muted", "It can log in with PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512."),
    ],
    async submit() {
      const given = user.read();
      const route = /^\.\.?$/.test(given) ? `/users/@${given}` : path`/users/${given}`;
      const [{ existed }, apply] = await api.dryRun("PUT", route, {
        body: { password: password.read() },
      });
      if (existed)
        throw new Error("There is already a user of that name. Change its password from the list.");
      await apply();
      toast("Created the user ", name(given), ".");
      done();
    },
  });
}

function passwordDialog(user, isCaller) {
  const password = passwordFields();
  formDialog({
    title: ["Change the password of ", name(user.name)],
    submitLabel: "Change the password",
    body: [
      password.elements,
      isCaller && notice("info", "This is you, so you will have to log in again."),
    ],
    async submit() {
      await api.put(`/users/${user.ref}`, { password: password.read() });
      toast("Changed the password of ", name(user.name), ".");
    },
  });
}

function deleteDialog(user, isCaller, done) {
  previewDialog({
    title: ["Delete the user ", name(user.name)],
    confirmLabel: "Delete the user",
    isReady: true,
    async preview() {
      const [, apply] = await api.dryRun("DELETE", `/users/${user.ref}`);
      return {
        summary: notice(
          "warn",
          isCaller && h("b", "This is you. "),
          "It can no longer log in with its password. Its ACLs stay.",
        ),
        async run() {
          await apply();
          toast("Deleted the user ", name(user.name), ".");
          done();
        },
      };
    },
  });
}

export function usersPage(view) {
  const isCaller = (user) => view.caller.principal === `User:${user.name}`;
  const create = () => createDialog(list.refresh);
  const list = pagedTable(view, {
    load: (query, signal) => api.get("/users", query, signal),
    noun: "user",
    everyMs: 10_000,
    key: (user) => user.ref,
    filter: { label: "Filter users" },
    columns: [
      {
        label: "Name",
        kind: "fill",
        cell: (user) => [
          h("span.name", name(user.name)),
          user.bootstrap && badge("super user", "warn"),
          isCaller(user) && badge("you", "accent"),
        ],
      },
      {
        label: "Mechanisms",
        cell: (user) => user.credentials.map((each) => badge(each.mechanism)),
      },
      tools((user) => [
        h(
          "a.button.small",
          { href: withQuery("#/access/acls", { filter: `User:${user.name}` }) },
          "ACLs",
        ),
        iconButton("key", `Change the password of ${user.name}`, () =>
          passwordDialog(user, isCaller(user)),
        ),
        iconButton("trash", `Delete ${user.name}`, () =>
          deleteDialog(user, isCaller(user), list.refresh),
        ),
      ]),
    ],
    empty: () =>
      emptyState(
        "security",
        "No users",
        "A user logs in with a password, from a client or here.",
        button("Create a user", create, { icon: "plus" }),
      ),
  });
  return [
    ...accessFrame("Users", "New user", create),
    !view.caller.login_required &&
      notice(
        "info",
        "No listener asks for a login, so anyone who can connect is let in. Users take effect on a SASL listener.",
      ),
    list.element,
  ];
}
