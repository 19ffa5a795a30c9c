import * as api from "../../core/api.js";
import { h, replace } from "../../core/dom.js";
import * as format from "../../core/format.js";
import { formDialog, previewDialog } from "../../ui/dialog.js";
import { row, selectField, shownWhen, textField } from "../../ui/fields.js";
import { badge, button, card, emptyState, iconButton, name } from "../../ui/parts.js";
import { excerpt, pagedTable, pageOf, tools } from "../../ui/table.js";
import { toast } from "../../ui/toast.js";
import { accessFrame } from "./frame.js";

const PAGE_ITEMS_MAX = 10_000;

// The operations that mean something for each type of resource.
const OPERATIONS = {
  topic: [
    "read",
    "write",
    "create",
    "delete",
    "alter",
    "describe",
    "describe_configs",
    "alter_configs",
    "all",
  ],
  group: ["read", "delete", "describe", "all"],
  transactional_id: ["write", "describe", "all"],
  cluster: [
    "create",
    "alter",
    "describe",
    "describe_configs",
    "alter_configs",
    "idempotent_write",
    "all",
  ],
};

const spelled = (word) => word[0].toUpperCase() + word.slice(1).replaceAll("_", " ");

const COLUMNS = [
  { label: "Principal", kind: "fill narrow", cell: (acl) => h("span.name", name(acl.principal)) },
  {
    label: "Rule",
    cell: (acl) => badge(spelled(acl.permission), acl.permission === "allow" ? "good" : "bad"),
  },
  { label: "Operation", cell: (acl) => spelled(acl.operation) },
  {
    label: "Resource",
    kind: "fill",
    cell: (acl) => [
      h("span.muted", spelled(acl.resource_type)),
      acl.resource_type !== "cluster" && h("code.aside", name(acl.resource_name)),
      acl.pattern_type === "prefixed" && badge("prefix", "info"),
    ],
  },
  { label: "From", cell: (acl) => (acl.host === "*" ? h("span.faint", "Anywhere") : acl.host) },
];

function operationsField(type) {
  const boxes = h(".choices");
  const box = (value) => h("label.check", h("input", { type: "checkbox", value }), spelled(value));
  const fill = () => replace(boxes, OPERATIONS[type.input.value].map(box));
  type.input.addEventListener("input", fill);
  fill();
  return {
    element: h("fieldset.field", h("legend", "Operations"), boxes),
    read() {
      const chosen = [...boxes.querySelectorAll(":checked")].map((each) => each.value);
      if (chosen.length === 0) throw new Error("Choose at least one operation.");
      return chosen;
    },
  };
}

function createDialog(done) {
  const principal = textField("Principal", {
    placeholder: "User:billing",
    hint: "User:* is everyone.",
    parse: (text) => (text.includes(":") ? text : `User:${text}`),
    suggestions: api.names("/users").then((users) => users.map((user) => `User:${user}`)),
  });
  const permission = selectField("Rule", [
    ["allow", "Allow"],
    ["deny", "Deny"],
  ]);
  const type = selectField(
    "Resource",
    Object.keys(OPERATIONS).map((each) => [each, spelled(each)]),
  );
  const resource = textField("Name", { hint: "* is any." });
  const pattern = selectField("Match", [
    ["literal", "The whole name"],
    ["prefixed", "As a prefix"],
  ]);
  const host = textField("From", {
    placeholder: "Anywhere",
    isOptional: true,
    hint: "An address or a CIDR range.",
  });
  const operations = operationsField(type);
  const named = Object.keys(OPERATIONS).filter((each) => each !== "cluster");
  formDialog({
    title: "New ACLs",
    submitLabel: "Add",
    body: [
      row(principal, permission),
      type.element,
      shownWhen(type, named, resource, pattern),
      operations.element,
      host.element,
    ],
    async submit() {
      const common = {
        principal: principal.read(),
        permission: permission.read(),
        resource_type: type.read(),
        host: host.read(),
      };
      if (named.includes(type.read()))
        Object.assign(common, { resource_name: resource.read(), pattern_type: pattern.read() });
      const acls = operations.read().map((operation) => ({ ...common, operation }));
      await api.post("/acls", { acls });
      toast(`Added ${format.count(acls.length, "ACL")}.`);
      done();
    },
  });
}

function deleteDialog(acl, done) {
  previewDialog({
    title: "Delete an ACL",
    kind: "wide",
    confirmLabel: "Delete",
    isReady: true,
    async preview() {
      const [{ acls }, apply] = await api.dryRun("DELETE", "/acls", { query: acl });
      if (acls.length === 0) throw new Error("No ACL matches this one any more.");
      return {
        summary: excerpt(COLUMNS, acls),
        async run() {
          toast(`Deleted ${format.count((await apply()).acls.length, "ACL")}.`);
          done();
        },
      };
    },
  });
}

// The API filters by whole names only, so a search for part of one reads every page.
async function load({ contains, ...page }, signal) {
  if (contains === undefined) return api.get("/acls", page, signal);
  const matches = (acl) =>
    `${acl.principal}\n${acl.resource_name}`.toLowerCase().includes(contains.toLowerCase());
  const found = [];
  let cursor;
  do {
    const { items, next } = await api.get("/acls", { limit: PAGE_ITEMS_MAX, cursor }, signal);
    found.push(...items.filter(matches));
    cursor = next;
  } while (cursor !== null);
  return pageOf(found, page);
}

export function aclsPage(view) {
  if (!view.caller.acls_enabled) {
    const advice = [
      "Everyone who is let in may do everything. Start the broker with ",
      h("code", "authorizer.enable=true"),
      " to turn them on.",
    ];
    return [...accessFrame("ACLs"), card(null, emptyState("security", "ACLs are off", advice))];
  }
  const create = () => createDialog(list.refresh);
  const list = pagedTable(view, {
    load,
    noun: "ACL",
    everyMs: 10_000,
    key: (acl) => JSON.stringify(acl),
    filter: { label: "Filter by principal or resource" },
    columns: [
      ...COLUMNS,
      tools((acl) => iconButton("trash", "Delete this ACL", () => deleteDialog(acl, list.refresh))),
    ],
    empty: () =>
      emptyState(
        "security",
        "No ACLs",
        "An ACL lets a user do something with a resource, or forbids it.",
        button("Add ACLs", create, { icon: "plus" }),
      ),
  });
  return [...accessFrame("ACLs", "New ACLs", create), list.element];
}
