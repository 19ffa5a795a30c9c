// The deleted topics that can still be brought back.
import * as api from "../../core/api.js";
import { h } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as links from "../../core/links.js";
import { go, path } from "../../core/router.js";
import { formDialog } from "../../ui/dialog.js";
import { textField } from "../../ui/fields.js";
import { button, emptyState, link, moment } from "../../ui/parts.js";
import { numbers, pagedTable, tools } from "../../ui/table.js";
import { toast } from "../../ui/toast.js";

function undeleteDialog(deleted) {
  const name = textField("Name", {
    value: deleted.name,
    hint: "Give another if the old one is in use again.",
    parse: (text) => text.trim(),
  });
  formDialog({
    title: `Undelete ${deleted.name}`,
    submitLabel: "Undelete",
    body: [
      h(
        "p.muted",
        "Brings back the topic that was last deleted under this name, with its records, settings and group offsets. It gets a new topic id.",
      ),
      name.element,
    ],
    async submit() {
      const topic = await api.post(path`/topics/${deleted.name}/undelete`, { name: name.read() });
      toast([`${topic.name} is back.`, ...topic.warnings].join(" "));
      go(links.topic(topic.name));
    },
  });
}

export function deletedTable(view) {
  return pagedTable(view, {
    load: (query, signal) => api.get("/deleted-topics", query, signal),
    noun: "deleted topic",
    key: (each) => `${each.snapshot} ${each.name}`,
    filter: { label: "Filter deleted topics" },
    columns: (items) => [
      {
        label: "Name",
        kind: "fill",
        cell: (each) => link(links.snapshot(each.snapshot), each.name),
      },
      { label: "Deleted", cell: (each) => moment(each.deleted_ms) },
      { label: "Expires", cell: (each) => moment(each.expires_ms) },
      numbers("Partitions", (each) => format.number(each.partition_count)),
      numbers("Size", (each) => format.bytes(each.size_bytes)),
      // An earlier topic of the same name can only be forked from its snapshot.
      tools(
        (each) =>
          items.find((other) => other.name === each.name) === each &&
          button("Undelete", () => undeleteDialog(each), { icon: "undo", kind: "small" }),
      ),
    ],
    empty: () =>
      emptyState(
        "trash",
        "No deleted topics",
        "A deleted topic can be brought back from here, by default for a day.",
      ),
  }).element;
}
