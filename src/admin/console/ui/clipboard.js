// Ways for text and bytes to leave the page. Both give the original, not what is made visible.
import { h } from "../core/dom.js";
import { toast, toastFailure } from "./toast.js";

// Browsers keep navigator.clipboard from plain HTTP, except on loopback.
function copyByCommand(text) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!isCopied) throw new Error("The browser did not allow copying.");
}

export async function copy(text) {
  try {
    if (navigator.clipboard) await navigator.clipboard.writeText(text);
    else copyByCommand(text);
    toast("Copied.");
  } catch (error) {
    toastFailure(error);
  }
}

export function download(fileName, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
