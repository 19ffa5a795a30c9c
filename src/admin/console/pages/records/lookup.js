// The latest value of a key in a compacted topic.
import * as api from "../../core/api.js";
import { h, replace } from "../../core/dom.js";
import { path } from "../../core/router.js";
import { formDialog } from "../../ui/dialog.js";
import { row, selectField, textField } from "../../ui/fields.js";
import { notice } from "../../ui/parts.js";
import { recordView } from "./detail.js";
import { encoded, ENCODINGS } from "./produce.js";

export function lookupDialog(topic) {
  const key = textField("Key");
  const encoding = selectField("Key as", ENCODINGS);
  const result = h(".stack", { "aria-live": "polite" });
  const { cancelButton } = formDialog({
    title: `Look up a key in ${topic.name}`,
    kind: "wide",
    submitLabel: "Look up",
    body: [row(key, encoding), result],
    async submit() {
      replace(result);
      const {
        record,
        deleted,
        holder_count: holderCount,
      } = await api.post(path`/topics/${topic.name}/lookup`, {
        key: encoded(encoding.read(), key.read()),
      });
      replace(
        result,
        holderCount > 1 &&
          notice("warn", `${holderCount} partitions have this key. The latest append counts.`),
        record
          ? recordView(topic, record)
          : notice(
              "info",
              "That key has no value.",
              deleted && " Its latest record is a tombstone.",
            ),
      );
      return false;
    },
  });
  replace(cancelButton, "Close");
}
