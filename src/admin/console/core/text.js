// Characters that would be invisible, or would reorder the text around them, get a visible name.

// Controls other than tab and line feed, format characters (the bidi controls among them), line
// and paragraph separators, and lone surrogates. A joiner within an emoji is left alone.
const HIDDEN =
  /(?![\t\n]|(?<=\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}]?)\u200d\p{Extended_Pictographic})[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

// Past this many, a text is likely binary, and an element for each would only slow the page.
const MARKS_MAX = 200;

function spell(character) {
  if (character === "\r") return "\\r";
  const code = character.codePointAt(0);
  const digits = code.toString(16).toUpperCase();
  return code < 0x80 ? `\\x${digits.padStart(2, "0")}` : `U+${digits.padStart(4, "0")}`;
}

/** For attributes and titles, which cannot hold elements. */
export function visibleString(text) {
  return text.replace(HIDDEN, spell);
}

/** Text nodes, with an element for each hidden character. */
export function visibleNodes(text) {
  const nodes = [];
  let done = 0;
  for (const match of text.matchAll(HIDDEN)) {
    if (nodes.length >= 2 * MARKS_MAX) break;
    const mark = document.createElement("span");
    mark.className = "hidden-character";
    mark.textContent = spell(match[0]);
    nodes.push(new Text(text.slice(done, match.index)), mark);
    done = match.index + match[0].length;
  }
  nodes.push(new Text(visibleString(text.slice(done))));
  return nodes;
}

export function shorten(text, length) {
  if (text.length <= length) return text;
  return `${text.slice(0, length).replace(/[\ud800-\udbff]$/, "")}…`;
}
