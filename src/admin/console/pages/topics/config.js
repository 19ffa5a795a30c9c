// A topic's settings tab.
import * as api from "../../core/api.js";
import { h } from "../../core/dom.js";
import * as parse from "../../core/parse.js";
import { path } from "../../core/router.js";
import { previewDialog } from "../../ui/dialog.js";
import { selectField, textField } from "../../ui/fields.js";
import { facts, iconButton, notice } from "../../ui/parts.js";
import { toast } from "../../ui/toast.js";
import { summarise } from "../history/removals.js";
import { plainly, settingsTable, settingValue } from "../settings.js";

function valueField({ name, value, type, choices, allowed }) {
  const options = type === "boolean" ? ["true", "false"] : type === "list" ? [] : choices;
  if (options.length > 0)
    return selectField(
      "Value",
      options.map((each) => [each, each]),
      { value },
    );
  const units = name.endsWith(".ms")
    ? ", or such as 7d"
    : name.endsWith(".bytes")
      ? ", or such as 10GiB"
      : "";
  return textField("Value", {
    value,
    hint: `Takes ${allowed}${units}.`,
    isOptional: type === "list",
    parse: (text) => parse.settingValue(name, text),
    echo: (parsed) => plainly(name, parsed),
  });
}

/** A null `value` is the default. Only a change that discards records needs a second look. */
async function planChange(topicName, setting, value, done) {
  const body = { config: { [setting.name]: value } };
  const [reply, apply] = await api.dryRun("PATCH", path`/topics/${topicName}/config`, { body });
  return {
    isHarmless: !reply.discards_data,
    summary: [
      facts([
        ["Now", settingValue(setting.name, setting.value)],
        ["After", settingValue(setting.name, value ?? setting.default)],
      ]),
      notice("warn", "Records that the topic keeps now may be removed, at once or later."),
      summarise(reply.removal),
    ],
    async run() {
      await apply();
      toast(value === null ? `${setting.name} has its default again.` : `Saved ${setting.name}.`);
      done();
    },
  };
}

function editDialog(topicName, setting, done) {
  const value = valueField(setting);
  previewDialog({
    title: setting.name,
    body: [
      h("p.muted", setting.help),
      value.element,
      facts([["Default", settingValue(setting.name, setting.default)]]),
    ],
    previewLabel: "Save",
    confirmLabel: "Save anyway",
    preview: () => planChange(topicName, setting, value.read() ?? "", done),
  });
  value.input.select?.();
}

function resetDialog(topicName, setting, done) {
  previewDialog({
    title: `Reset ${setting.name}`,
    body: h("p", "It goes back to ", settingValue(setting.name, setting.default)),
    previewLabel: "Reset",
    confirmLabel: "Reset anyway",
    preview: () => planChange(topicName, setting, null, done),
  });
}

export function configTab(view, topic) {
  const list = settingsTable(view, {
    path: path`/topics/${topic.name}/config`,
    own: "topic",
    buttons: (setting) => [
      setting.source === "topic" &&
        iconButton(
          "undo",
          `Reset ${setting.name}`,
          () => resetDialog(topic.name, setting, list.refresh),
          { key: "reset" },
        ),
      iconButton("edit", `Edit ${setting.name}`, () =>
        editDialog(topic.name, setting, list.refresh),
      ),
    ],
  });
  return list.element;
}
