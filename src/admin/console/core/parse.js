// Reads what people type. Each function throws an Error that says what it would have accepted.
import { DURATION_UNITS, SIZE_UNITS } from "./format.js";

const SIZES = new Map([
  ...SIZE_UNITS.map((unit, power) => [unit.toLowerCase(), 1024 ** power]),
  ...["kb", "mb", "gb", "tb", "pb"].map((unit, power) => [unit, 1000 ** (power + 1)]),
]);
const DURATIONS = new Map([...DURATION_UNITS, ["w", 7 * 86_400_000]]);
const WHOLE = /^-?\d+$/;
const DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:\d\d)?)?$/i;

export function wholeNumber(text, least = 0) {
  const digits = text.trim().replace(/,(?=\d{3}(,|$))/g, ""); // As the console shows them.
  const value = Number(digits);
  if (!WHOLE.test(digits) || !Number.isSafeInteger(value) || value < least) {
    throw new Error(`Give a whole number${Number.isFinite(least) ? ` from ${least}` : ""}.`);
  }
  return value;
}

/** Names or numbers, with commas or spaces between them. */
export function list(text) {
  const items = text.split(/[\s,]+/).filter(Boolean);
  if (items.length === 0) throw new Error("Give at least one, or leave this empty.");
  return [...new Set(items)];
}

export function partitions(text) {
  const items = list(text);
  if (items.every((each) => /^\d{1,9}$/.test(each))) return items.map(Number);
  throw new Error("Give partitions by number, such as 0, 3.");
}

/** The sum of terms such as `1h 30m`, or null. */
function measure(text, units) {
  const terms = /(\d+(?:\.\d+)?) *([a-z]+) */gy;
  const lower = text.trim().toLowerCase();
  let total = 0;
  let used = 0;
  for (const [all, amount, unit] of lower.matchAll(terms)) {
    total += Number(amount) * units.get(unit);
    used += all.length;
  }
  total = Math.round(total);
  return used > 0 && used === lower.length && Number.isSafeInteger(total) ? total : null;
}

export function size(text) {
  const value = WHOLE.test(text.trim()) ? Number(text) : measure(text, SIZES);
  if (value === null) throw new Error("Give a size such as 512MiB or 10GiB, or a number of bytes.");
  return value;
}

export function duration(text) {
  const value = WHOLE.test(text.trim()) ? Number(text) : measure(text, DURATIONS);
  if (value === null) throw new Error("Give a duration such as 90s, 12h or 7d, or milliseconds.");
  return value;
}

/** Epoch milliseconds. A date without a zone is in the browser's, as the console shows times. */
export function time(text) {
  const trimmed = text.trim();
  const back = trimmed.startsWith("-") ? measure(trimmed.slice(1), DURATIONS) : null;
  if (back !== null) return Date.now() - back;
  if (/^\d{1,15}$/.test(trimmed)) return Number(trimmed);
  const [, day, clock = "00:00", zone = ""] = DATE.exec(trimmed) ?? [];
  const value = Date.parse(`${day}T${clock}${zone.toUpperCase()}`);
  // Date.parse would turn the 30th of February into a day in March.
  if (!Number.isNaN(value) && new Date(day).toJSON().startsWith(day)) return value;
  throw new Error("Give a time such as -15m, 2026-03-01 14:05, RFC 3339 or epoch milliseconds.");
}

/** A setting's value for the broker. Plain numbers stay text, since they may pass 2^53. */
export function settingValue(name, text) {
  if (WHOLE.test(text.trim())) return text.trim();
  if (name.endsWith(".ms")) return String(duration(text));
  return name.endsWith(".bytes") ? String(size(text)) : text;
}
