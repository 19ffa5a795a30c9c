import * as api from "../../core/api.js";
import { toArray, toBase64 } from "../../core/bytes.js";
import { h } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as links from "../../core/links.js";
import { path, reload } from "../../core/router.js";
import { formDialog } from "../../ui/dialog.js";
import {
  areaField,
  numberField,
  pairsField,
  row,
  selectField,
  shownWhen,
  textField,
} from "../../ui/fields.js";
import { toast } from "../../ui/toast.js";
import { isTruncated } from "./reading.js";

export const ENCODINGS = [
  ["text", "Text"],
  ["base64", "Base64"],
];

// An input drops line breaks, and a text area turns CR LF into LF.
const fitsInput = (field) => field?.text !== undefined && !/[\r\n]/.test(field.text);
const fitsArea = (field) => field?.text !== undefined && !field.text.includes("\r");

/** Whether the form can hold a copy of `record` without changing a byte. */
export function canEdit(record) {
  const isPlain = ({ key, value }) => fitsInput(key) && key.text !== "" && fitsInput(value);
  const { headers, key } = record;
  return (
    !isTruncated(record) &&
    key?.size_bytes !== 0 &&
    headers.length === record.header_count &&
    headers.every(isPlain)
  );
}

/** The encoding and the text with which a form holds `field`. */
function asTyped(field, fits) {
  if (field === undefined) return ["text", ""];
  if (field === null) return ["null", ""];
  return fits(field) ? ["text", field.text] : ["base64", toBase64(toArray(field))];
}

/** The API's BytesIn. */
export function encoded(encoding, text) {
  return { [encoding]: encoding === "base64" ? text.replace(/\s/g, "") : text };
}

/** With a `record`, the form starts as its copy. */
export function produceDialog(topic, record) {
  const [keyForm, keyText] = asTyped(record?.key, fitsInput);
  const [valueForm, valueText] = asTyped(record?.value, fitsArea);
  const key = textField("Key", { value: keyText, placeholder: "None", isOptional: true });
  const keyEncoding = selectField("Key as", ENCODINGS, { value: keyForm });
  const value = areaField("Value", { value: valueText, rows: 9, isOptional: true });
  const valueEncoding = selectField("Value as", [...ENCODINGS, ["null", "Null (a tombstone)"]], {
    value: valueForm,
  });
  const partition = numberField("Partition", {
    value: record?.partition,
    placeholder: "By the key",
    isOptional: true,
  });
  const headers = pairsField("Headers", "header", {
    pairs: record?.headers.map((each) => [each.key.text, each.value.text]),
  });

  formDialog({
    title: `Produce to ${topic.name}`,
    kind: "wide",
    submitLabel: "Produce",
    body: [
      key.element,
      shownWhen(valueEncoding, ["text", "base64"], value),
      row(keyEncoding, valueEncoding, partition),
      headers.element,
    ],
    async submit() {
      const made = {
        key: key.read() === undefined ? null : encoded(keyEncoding.read(), key.read()),
        value:
          valueEncoding.read() === "null"
            ? null
            : encoded(valueEncoding.read(), value.read() ?? ""),
        headers: headers.read().map(([name, text]) => ({ key: name, value: text })),
      };
      const produced = await api.post(path`/topics/${topic.name}/records`, {
        partition: partition.read(),
        records: [made],
      });
      const href = links.record(topic.name, produced.partition, produced.start_offset);
      toast(
        "Produced ",
        h(
          "a",
          { href },
          `offset ${format.number(produced.start_offset)} of partition ${produced.partition}`,
        ),
        ".",
      );
      reload();
    },
  });
}
