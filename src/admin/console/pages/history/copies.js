// The dialogs that keep a state: snapshots and forks.
import * as api from "../../core/api.js";
import { h } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as links from "../../core/links.js";
import * as parse from "../../core/parse.js";
import { go, path, reload } from "../../core/router.js";
import { formDialog } from "../../ui/dialog.js";
import { selectField, shownWhen, textField, timeField } from "../../ui/fields.js";
import { toast } from "../../ui/toast.js";

export function snapshotField(topic, value) {
  return textField("Snapshot", {
    value,
    suggestions: api.names("/snapshots", { topic: topic.name }),
  });
}

export function appendTimeField() {
  return timeField("Time, by the broker's clock");
}

/** Of one topic, or with none given, of any. */
export function snapshotDialog(topic) {
  const stamp = format.time(Date.now()).replace(" ", "-").replaceAll(":", "");
  const name = textField("Name", {
    value: `${topic?.name.slice(0, 100) ?? "all"}-${stamp}`,
    parse: (text) => text.trim(),
  });
  const topics = textField("Topics", {
    value: topic?.name,
    placeholder: "All",
    isOptional: true,
    parse: parse.list,
    hint: "With commas between them.",
  });
  const expiry = textField("Expires after", {
    placeholder: "Never",
    isOptional: true,
    parse: parse.duration,
    hint: "Such as 12h or 7d.",
  });
  formDialog({
    title: "Take a snapshot",
    submitLabel: "Take the snapshot",
    body: [
      h(
        "p.muted",
        "Keeps the records, settings and group offsets as they are now. It copies no data.",
      ),
      [name, topics, expiry].map((each) => each.element),
    ],
    async submit() {
      const { snapshot } = await api.post("/snapshots", {
        name: name.read(),
        topics: topics.read(),
        expire_after_ms: expiry.read(),
      });
      toast(
        "Took the snapshot ",
        h("a", { href: links.snapshot(snapshot.name) }, snapshot.name),
        ".",
      );
      reload();
    },
  });
  name.input.select();
}

export function forkDialog(topic, given = {}) {
  const name = textField("Name of the new topic", {
    value: `${topic.name}-fork`,
    parse: (text) => text.trim(),
  });
  const source = selectField(
    "As of",
    [
      ["now", "Now"],
      ["time", "A time"],
      ["snapshot", "A snapshot"],
    ],
    { value: given.snapshot && "snapshot" },
  );
  const time = appendTimeField();
  const snapshot = snapshotField(topic, given.snapshot);
  const states = {
    now: () => ({}),
    time: () => ({ at_ms: time.read() }),
    snapshot: () => ({ snapshot: snapshot.read() }),
  };
  formDialog({
    title: `Fork ${topic.name}`,
    submitLabel: "Fork",
    body: [
      h(
        "p.muted",
        "Makes an ordinary topic with the same records at the same offsets. It copies no data, and neither topic notices changes to the other.",
      ),
      name.element,
      source.element,
      shownWhen(source, ["time"], time),
      shownWhen(source, ["snapshot"], snapshot),
    ],
    async submit() {
      const fork = await api.post(path`/topics/${topic.name}/fork`, {
        name: name.read(),
        ...states[source.read()](),
      });
      toast([`Forked ${topic.name} as ${fork.name}.`, ...fork.warnings].join(" "));
      go(links.topic(fork.name));
    },
  });
  name.input.select();
}
