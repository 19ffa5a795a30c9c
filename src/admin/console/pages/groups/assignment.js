import { h } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as links from "../../core/links.js";

const TOPICS_MAX = 5;
const RUNS_MAX = 8;

/** 0–3, 7 */
function runsOf(partitions) {
  const runs = [];
  for (const each of [...partitions].sort((a, b) => a - b)) {
    if (runs.at(-1)?.[1] === each - 1) runs.at(-1)[1] = each;
    else runs.push([each, each]);
  }
  if (runs.length > RUNS_MAX) return format.count(partitions.length, "partition");
  return runs.map(([first, last]) => (first === last ? first : `${first}–${last}`)).join(", ");
}

/** `topics` are the API's { topic, partitions }. */
export function assignment(topics) {
  if (topics.length === 0) return format.NONE;
  const entry = ({ topic, partitions }) =>
    h(
      "div",
      h("a", { href: links.topic(topic, "partitions") }, topic),
      h("span.muted.aside", runsOf(partitions)),
    );
  const more = topics.length - TOPICS_MAX;
  return [
    topics.slice(0, TOPICS_MAX).map(entry),
    more > 0 && h(".faint", `and ${format.number(more)} more`),
  ];
}
