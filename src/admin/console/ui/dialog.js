// Modal dialogs. The browser's own element traps the focus, closes on Escape and gives focus back.
import { h, newId, replace } from "../core/dom.js";
import { button, iconButton, notice } from "./parts.js";
import { toastFailure } from "./toast.js";

export function showModal(dialog) {
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

export function openDialog(title, content, kind) {
  const id = newId();
  const dialog = h(
    "dialog.dialog",
    { class: kind, "aria-labelledby": id },
    h(
      "header",
      h("h2", { id }, title),
      iconButton("close", "Close", () => dialog.close()),
    ),
    content,
  );
  return showModal(dialog);
}

/**
 * A dialog with a form. `submit` runs one at a time. It closes the dialog unless it throws, which
 * shows the error, or returns false.
 */
export function formDialog({ title, body, submitLabel, submit, isDanger, kind }) {
  const failure = h(".form-failure");
  const submitButton = button(submitLabel, null, {
    type: "submit",
    kind: isDanger ? "danger" : "primary",
  });
  const cancelButton = button("Cancel", () => dialog.close());

  async function onsubmit(event) {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    replace(failure);
    try {
      if ((await submit()) !== false) dialog.close();
    } catch (error) {
      if (!dialog.open) toastFailure(error);
      else if (!error.isShown) replace(failure, notice("bad", error.message));
      failure.scrollIntoView({ block: "nearest" });
    } finally {
      form.ariaBusy = null;
    }
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  }

  const form = h(
    "form",
    { onsubmit, onkeydown, oninput: () => replace(failure), novalidate: true },
    h(".dialog-body", body, failure),
    h("footer", cancelButton, submitButton),
  );
  const dialog = openDialog(title, form, kind);
  const first = [...form.querySelectorAll("input, select, textarea")].find(
    (each) => each.offsetParent,
  );
  (first ?? (isDanger ? cancelButton : submitButton)).focus();
  return { dialog, form, submitButton, cancelButton };
}

/**
 * A form for something that destroys data. Its button first runs `preview`, a dry run that returns
 * { summary, run }. Only while that summary is shown does the button call its `run`, so what is
 * done is what was seen. Any change to the form discards it. A plan that `isHarmless` runs unseen. With `isReady`, the form needs no
 * input and the preview starts at once.
 */
export function previewDialog({
  title,
  body,
  confirmLabel,
  preview,
  isReady,
  kind,
  previewLabel = "Preview",
}) {
  const shown = h(".preview", { "aria-live": "polite" });
  let plan = null;
  let editCount = 0;

  function setPlan(next) {
    plan = next;
    replace(shown, plan?.summary);
    replace(submitButton, plan ? confirmLabel : previewLabel);
    submitButton.className = `button ${plan ? "danger" : "primary"}`;
  }

  async function submit() {
    if (plan) return plan.run();
    const editCountBefore = editCount;
    const next = await preview();
    if (editCount !== editCountBefore) return false;
    if (next.isHarmless) return next.run();
    setPlan(next);
    cancelButton.focus(); // So that a second Enter, or one held down, destroys nothing.
    shown.scrollIntoView({ block: "nearest" });
    return false;
  }

  const { form, submitButton, cancelButton } = formDialog({
    title,
    kind,
    body: [body, shown],
    submitLabel: previewLabel,
    submit,
  });
  // Nor does a double click.
  submitButton.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  form.addEventListener("input", () => {
    editCount++;
    setPlan(null);
  });
  if (isReady) form.requestSubmit();
}
