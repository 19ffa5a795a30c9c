// Lays JSON out without reading its values, so that numbers past 2^53, escapes and repeated keys
// are shown as they were written.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const DEPTH_MAX = 24; // Of the indentation. Without a bound, the output could grow quadratically.

/** Only objects and arrays count. */
export function isJson(text) {
  try {
    return /^\s*[[{]/.test(text) && JSON.parse(text) !== null;
  } catch {
    return false;
  }
}

/** Gives [kind, text] pieces of valid JSON. The kinds are key, string, number, word and null. */
export function layOut(text) {
  const tokens = text.match(TOKEN);
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, DEPTH_MAX))}`;
  const opens = (token) => token === "{" || token === "[";
  const closes = (token) => token === "}" || token === "]";
  return tokens.map((token, i) => {
    if (opens(token)) {
      depth++;
      return [null, closes(tokens[i + 1]) ? token : token + newLine()];
    }
    if (closes(token)) {
      depth--;
      return [null, opens(tokens[i - 1]) ? token : newLine() + token];
    }
    if (token === ",") return [null, token + newLine()];
    if (token === ":") return [null, ": "];
    if (token[0] === '"') return [tokens[i + 1] === ":" ? "key" : "string", token];
    return [/[-\d]/.test(token[0]) ? "number" : "word", token];
  });
}
