// Numbers, sizes and times as people read them.

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const brief = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

export const NONE = "–";

export const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
export const DURATION_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
  ["ms", 1],
];

export function number(value) {
  return value == null ? NONE : whole.format(value);
}

/** 12.3K */
export function compact(value) {
  return value == null ? NONE : brief.format(value);
}

export function count(value, noun, plural = `${noun}s`) {
  return `${number(value)} ${value === 1 ? noun : plural}`;
}

export function bytes(value) {
  if (value == null) return NONE;
  let unit = 0;
  while (Math.abs(value) >= 1000 * 1024 ** unit && unit < SIZE_UNITS.length - 1) unit++;
  return `${(unit === 0 ? whole : threeDigits).format(value / 1024 ** unit)} ${SIZE_UNITS[unit]}`;
}

export function latency(seconds) {
  if (seconds == null) return NONE;
  if (seconds === 0) return "0";
  if (seconds < 0.001) return `${threeDigits.format(seconds * 1e6)} µs`;
  return seconds < 1
    ? `${threeDigits.format(seconds * 1e3)} ms`
    : `${threeDigits.format(seconds)} s`;
}

/** The two largest units: 3d 4h. */
export function duration(ms) {
  if (ms == null) return NONE;
  const first = DURATION_UNITS.findIndex(([, size]) => ms >= size);
  if (first < 0) return "0s";
  const [name, size] = DURATION_UNITS[first];
  const [nextName, nextSize] = DURATION_UNITS[first + 1] ?? ["", Infinity];
  const rest = Math.floor((ms % size) / nextSize);
  const head = `${number(Math.floor(ms / size))}${name}`;
  return rest > 0 && nextName !== "ms" ? `${head} ${rest}${nextName}` : head;
}

export function ago(wallMs) {
  if (wallMs == null) return NONE;
  const passed = Date.now() - wallMs;
  if (Math.abs(passed) < 2000) return "just now";
  return passed > 0 ? `${duration(passed)} ago` : `in ${duration(-passed)}`;
}

const pad = (value, width = 2) => String(value).padStart(width, "0");

export function clock(wallMs) {
  const at = new Date(wallMs);
  return `${pad(at.getHours())}:${pad(at.getMinutes())}:${pad(at.getSeconds())}`;
}

/** In the browser's zone. A producer may send any number as a time, and then that is shown. */
export function time(wallMs) {
  if (wallMs == null || wallMs < 0) return NONE;
  const at = new Date(wallMs);
  if (Number.isNaN(at.getTime())) return String(wallMs);
  return `${at.getFullYear()}-${pad(at.getMonth() + 1)}-${pad(at.getDate())} ${clock(wallMs)}`;
}

export function preciseTime(wallMs) {
  const text = time(wallMs);
  return text.includes(":") ? `${text}.${pad(wallMs % 1000, 3)}` : text;
}

export function utc(wallMs) {
  return new Date(wallMs).toJSON() ?? String(wallMs);
}

/** A half-open range of offsets, by its first and last. */
export function offsets(start, end) {
  if (end <= start) return "none";
  return end - start === 1 ? number(start) : `${number(start)} – ${number(end - 1)}`;
}
