// The API's Bytes: null, or an object with `text` or `base64`.

export function toArray(field) {
  if (field.text !== undefined) return new TextEncoder().encode(field.text);
  return Uint8Array.from(atob(field.base64), (character) => character.charCodeAt(0));
}

export function toBase64(array) {
  return btoa(Array.from(array, (byte) => String.fromCharCode(byte)).join(""));
}

export function toHex(array) {
  return Array.from(array, (byte) => byte.toString(16).padStart(2, "0")).join(" ");
}

export function hexDump(array) {
  const lines = [];
  for (let pos = 0; pos < array.length; pos += 16) {
    const line = array.subarray(pos, pos + 16);
    const letters = Array.from(line, (byte) =>
      byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".",
    );
    lines.push(
      `${pos.toString(16).padStart(6, "0")}  ${toHex(line).padEnd(47)}  ${letters.join("")}`,
    );
  }
  return lines.join("\n");
}
