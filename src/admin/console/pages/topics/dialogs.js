// Creating a topic, and adding partitions to one.
import * as api from "../../core/api.js";
import * as format from "../../core/format.js";
import * as links from "../../core/links.js";
import * as parse from "../../core/parse.js";
import { go, path, reload } from "../../core/router.js";
import { formDialog } from "../../ui/dialog.js";
import { numberField, pairsField, row, selectField, textField } from "../../ui/fields.js";
import { notice } from "../../ui/parts.js";
import { toast } from "../../ui/toast.js";

const POLICIES = [
  ["", "Default"],
  ["delete", "Delete old records"],
  ["compact", "Keep the latest of each key"],
  ["compact,delete", "Both"],
];

function readSetting([name, value]) {
  try {
    return [name.trim(), parse.settingValue(name.trim(), value)];
  } catch (error) {
    throw new Error(`${name}: ${error.message}`);
  }
}

export function createDialog() {
  const optional = { placeholder: "Default", isOptional: true };
  const limit = (label, key, hint) =>
    textField(label, { ...optional, hint, parse: (text) => parse.settingValue(key, text) });
  const name = textField("Name", {
    hint: "Letters, digits, dots, dashes and underscores.",
    parse: (text) => text.trim(),
  });
  const partitions = numberField("Partitions", { ...optional, least: 1 });
  const common = {
    "cleanup.policy": selectField("Cleanup", POLICIES),
    "retention.ms": limit("Keep for", "retention.ms", "Such as 12h or 7d. -1 is for ever."),
    "retention.bytes": limit(
      "Keep at most",
      "retention.bytes",
      "In each partition, such as 10GiB.",
    ),
  };
  const keys = api.get("/topic-defaults").then(
    ({ items }) => items.map((each) => each.name),
    () => [],
  );
  const others = pairsField("Other settings", "setting", { suggestions: keys });

  formDialog({
    title: "New topic",
    submitLabel: "Create",
    body: [
      name.element,
      row(partitions, common["cleanup.policy"]),
      row(common["retention.ms"], common["retention.bytes"]),
      others.element,
    ],
    async submit() {
      const created = await api.post("/topics", {
        name: name.read(),
        partition_count: partitions.read(),
        config: Object.fromEntries([
          ...Object.entries(common).map(([key, field]) => [key, field.read()]),
          ...others.read().map(readSetting),
        ]),
      });
      toast(`Created ${created.name} with ${format.count(created.partition_count, "partition")}.`);
      go(links.topic(created.name));
    },
  });
}

export function growDialog(topic) {
  const total = numberField("Partitions in all", {
    least: topic.partition_count + 1,
    hint: `It has ${format.number(topic.partition_count)} now.`,
  });
  formDialog({
    title: `Add partitions to ${topic.name}`,
    submitLabel: "Add partitions",
    body: [
      total.element,
      notice(
        "warn",
        "Partitions cannot be removed. Keys will map to other partitions than before.",
      ),
    ],
    async submit() {
      const grown = await api.post(path`/topics/${topic.name}/grow`, {
        partition_count: total.read(),
      });
      toast(`${topic.name} has ${format.count(grown.partition_count, "partition")}.`);
      reload();
    },
  });
}
