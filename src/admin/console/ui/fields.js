// Labelled inputs. Each is { element, input, read() }. If the input is bad, `read` says so beside
// it, focuses it and throws an error that is marked as shown.
import { h, newId, replace } from "../core/dom.js";
import * as format from "../core/format.js";
import * as parse from "../core/parse.js";
import { iconButton, button, select } from "./parts.js";

function field(label, input, { hint, isOptional, parse: convert = (text) => text, echo } = {}) {
  const note = h(".field-note", { id: newId() }, hint);
  input.id = newId();
  input.setAttribute("aria-describedby", note.id);

  function understood() {
    try {
      return input.value === "" ? null : echo?.(convert(input.value));
    } catch {
      return null; // It is half typed.
    }
  }
  input.addEventListener("input", () => {
    input.ariaInvalid = null;
    replace(note, understood() ?? hint);
  });

  function read() {
    try {
      if (input.value !== "") return convert(input.value);
      if (isOptional) return undefined;
      throw new Error("This is needed.");
    } catch (error) {
      input.ariaInvalid = "true";
      replace(note, error.message);
      input.focus();
      throw Object.assign(error, { isShown: true });
    }
  }
  return { element: h(".field", h("label", { for: input.id }, label), input, note), input, read };
}

/** Options: value, placeholder, hint, isOptional, parse(text), echo(value), type, suggestions. */
export function textField(
  label,
  { value, placeholder, type = "text", autocomplete = "off", suggestions, ...options } = {},
) {
  const input = h("input", {
    type,
    placeholder,
    autocomplete,
    spellcheck: "false",
    autocapitalize: "off",
  });
  input.value = value ?? "";
  const made = field(label, input, options);
  if (suggestions) made.element.append(suggest(input, suggestions));
  return made;
}

/** Returns a list that offers `values`, or what their promise gives, to `input`. */
function suggest(input, values) {
  const list = h("datalist", { id: newId() });
  input.setAttribute("list", list.id);
  Promise.resolve(values).then(
    (all) =>
      replace(
        list,
        all.map((value) => h("option", { value })),
      ),
    () => {}, // The input works without them.
  );
  return list;
}

export function numberField(label, { least = 0, ...options } = {}) {
  const made = textField(label, { parse: (text) => parse.wholeNumber(text, least), ...options });
  made.input.inputMode = "numeric";
  return made;
}

export function partitionsField() {
  return textField("Partitions", { placeholder: "All", isOptional: true, parse: parse.partitions });
}

export function timeField(label, options = {}) {
  return textField(label, {
    placeholder: "-15m",
    hint: "Such as -15m, 2026-03-01 14:05 in your zone, RFC 3339 or epoch milliseconds.",
    parse: parse.time,
    echo: format.utc,
    ...options,
  });
}

export function areaField(label, { value, rows = 6, placeholder, ...options } = {}) {
  const input = h("textarea", { rows, placeholder, spellcheck: "false" });
  input.value = value ?? "";
  return field(label, input, options);
}

export function selectField(label, choices, { value, ...options } = {}) {
  return field(label, select(choices, value), { isOptional: true, ...options });
}

export function checkField(label, hint) {
  const input = h("input", { type: "checkbox" });
  const element = h(
    ".field",
    h("label.check", input, label),
    hint && h(".field-note.indented", hint),
  );
  return { element, input, read: () => input.checked };
}

export function row(...fields) {
  return h(
    ".field-row",
    fields.map((each) => each.element),
  );
}

/** Shows `fields` only while the value of `chooser` is one of `values`. */
export function shownWhen(chooser, values, ...fields) {
  const element = row(...fields);
  const follow = () => (element.hidden = !values.includes(chooser.input.value));
  chooser.input.addEventListener("input", follow);
  follow();
  return element;
}

/** Rows of a name and a value. `read` gives the [name, value] of those that are not blank. */
export function pairsField(label, noun, { pairs = [], suggestions } = {}) {
  const rows = h(".pairs");

  function add([name, value] = ["", ""]) {
    const input = (part, text) => {
      const named = { placeholder: part, "aria-label": `${part} of the ${noun}` };
      return Object.assign(h("input", { type: "text", spellcheck: "false", ...named }), {
        value: text,
      });
    };
    const nameInput = input("Name", name);
    const remove = iconButton("close", `Remove the ${noun}`, () => {
      addButton.focus();
      pair.remove();
    });
    const pair = h(
      ".pair",
      nameInput,
      input("Value", value),
      remove,
      suggestions && suggest(nameInput, suggestions),
    );
    rows.append(pair);
    return nameInput;
  }

  const addButton = button(`Add a ${noun}`, () => add().focus(), { icon: "plus", kind: "small" });
  pairs.forEach((pair) => add(pair));
  return {
    element: h("fieldset.field", h("legend", label), rows, addButton),
    read: () =>
      [...rows.children]
        .map((pair) => [...pair.querySelectorAll("input")].map((input) => input.value))
        .filter(([name, value]) => name !== "" || value !== ""),
  };
}
