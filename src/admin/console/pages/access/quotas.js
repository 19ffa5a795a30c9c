import * as api from "../../core/api.js";
import { h } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as parse from "../../core/parse.js";
import { formDialog } from "../../ui/dialog.js";
import { row, textField } from "../../ui/fields.js";
import { badge, button, emptyState, facts, iconButton, name } from "../../ui/parts.js";
import { numbers, pagedTable, tools } from "../../ui/table.js";
import { toast } from "../../ui/toast.js";
import { accessFrame } from "./frame.js";

const DEFAULT = "<default>";

function entity(value) {
  if (value === null) return h("span.faint", "Any");
  return value === DEFAULT ? badge("each without its own") : h("span.name", name(value));
}

const rate = (value) => (value === null ? h("span.faint", "No limit") : `${format.bytes(value)}/s`);
const whose = (quota) =>
  facts([
    ["User", entity(quota.user)],
    ["Client id", entity(quota.client_id)],
  ]);

function rateField(label, value) {
  const echo = (bytes) => `${format.bytes(bytes)}/s`;
  const hint = value == null ? "A second, such as 10MiB." : echo(value);
  return textField(label, {
    value: value == null ? "" : Math.round(value),
    placeholder: "No limit",
    isOptional: true,
    parse: parse.size,
    hint,
    echo,
  });
}

/** Without a `quota`, it makes a new one. */
function editDialog(quota, done) {
  const named = {
    placeholder: "Any",
    isOptional: true,
    suggestions: [DEFAULT],
    hint: `${DEFAULT} is each without its own.`,
  };
  const user = textField("User", named);
  const client = textField("Client id", named);
  const produce = rateField("Produce rate", quota?.producer_byte_rate);
  const consume = rateField("Consume rate", quota?.consumer_byte_rate);
  formDialog({
    title: quota ? "Change a quota" : "New quota",
    submitLabel: "Save",
    body: [quota ? whose(quota) : row(user, client), row(produce, consume)],
    async submit() {
      const rates = { producer_byte_rate: produce.read(), consumer_byte_rate: consume.read() };
      if (quota) {
        for (const key of Object.keys(rates)) rates[key] ??= null;
      } else if (Object.values(rates).every((each) => each === undefined)) {
        throw new Error("Give at least one rate.");
      }
      await api.patch("/quotas", {
        ...(quota ?? { user: user.read(), client_id: client.read() }),
        ...rates,
      });
      toast("Saved the quota.");
      done();
    },
  });
}

function deleteDialog(quota, done) {
  formDialog({
    title: "Delete a quota",
    submitLabel: "Delete",
    isDanger: true,
    body: whose(quota),
    async submit() {
      await api.patch("/quotas", { ...quota, producer_byte_rate: null, consumer_byte_rate: null });
      toast("Deleted the quota.");
      done();
    },
  });
}

export function quotasPage(view) {
  const create = () => editDialog(null, list.refresh);
  const list = pagedTable(view, {
    load: (query, signal) => api.get("/quotas", query, signal),
    noun: "quota",
    everyMs: 10_000,
    key: (quota) => JSON.stringify([quota.user, quota.client_id]),
    columns: [
      { label: "User", kind: "fill narrow", cell: (quota) => entity(quota.user) },
      { label: "Client id", kind: "fill narrow", cell: (quota) => entity(quota.client_id) },
      numbers("Produce rate", (quota) => rate(quota.producer_byte_rate)),
      numbers("Consume rate", (quota) => rate(quota.consumer_byte_rate)),
      tools((quota) => [
        iconButton("edit", "Change this quota", () => editDialog(quota, list.refresh)),
        iconButton("trash", "Delete this quota", () => deleteDialog(quota, list.refresh)),
      ]),
    ],
    empty: () =>
      emptyState(
        "overview",
        "No quotas",
        "A quota slows a user or a client that passes a rate of bytes.",
        button("Set a quota", create, { icon: "plus" }),
      ),
  });
  return [...accessFrame("Quotas", "New quota", create), list.element];
}
