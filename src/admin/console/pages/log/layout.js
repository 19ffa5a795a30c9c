// Lays a partition's log out along a line from 0 to 1. No part is narrower than a least width, so
// one cut record shows among millions. The scale is therefore linear only within a part.

const LEAST_WIDTH = 0.008;

/**
 * The API's spans within `range`, and the holes between them, as { start, end, span }. A hole has no
 * `span`.
 */
function partsOf(spans, range) {
  const parts = [];
  let reached = range.start;
  for (const span of spans) {
    const start = Math.max(span.start_offset, range.start);
    const end = Math.min(span.end_offset, range.end);
    if (end <= start) continue;
    if (start > reached) parts.push({ start: reached, end: start });
    parts.push({ start, end, span });
    reached = end;
  }
  if (reached < range.end) parts.push({ start: reached, end: range.end });
  return parts;
}

function weigh({ start, end, span }, scale) {
  if (scale === "offsets") return end - start;
  return span ? (span.size_bytes * (end - start)) / (span.end_offset - span.start_offset) : 0;
}

/**
 * `scale` is "offsets" or "bytes". Gives the parts, each with its `left` and `width`, and
 * `placeOf(offset)`, which stops at the ends.
 */
export function layOut(spans, range, scale) {
  const parts = partsOf(spans, range);
  const weights = parts.map((part) => weigh(part, scale));
  const total = weights.reduce((sum, each) => sum + each, 0);
  const least = Math.min(LEAST_WIDTH, 0.5 / parts.length);
  let left = 0;
  for (const [i, part] of parts.entries()) {
    const share = total > 0 ? weights[i] / total : 1 / parts.length;
    Object.assign(part, { left, width: least + share * (1 - least * parts.length) });
    left += part.width;
  }

  function placeOf(offset) {
    const part = parts.find((each) => offset < each.end);
    if (!part) return 1;
    return part.left + (part.width * Math.max(0, offset - part.start)) / (part.end - part.start);
  }
  return { parts, placeOf };
}

/** The offsets at which parts meet, thinned out to stand at least `distance` apart. */
export function ticksOf(parts, distance) {
  const ticks = [];
  for (const { start, left } of parts) {
    const hasRoom =
      ticks.length === 0 || (left - ticks.at(-1).left >= distance && 1 - left >= distance);
    if (hasRoom) ticks.push({ offset: start, left });
  }
  return [...ticks, { offset: parts.at(-1).end, left: 1 }];
}
