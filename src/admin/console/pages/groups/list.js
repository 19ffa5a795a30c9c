import * as api from "../../core/api.js";
import { h } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as links from "../../core/links.js";
import { go } from "../../core/router.js";
import { badge, emptyState, link, meter, pageHeader } from "../../ui/parts.js";
import { numbers, pagedTable } from "../../ui/table.js";

const TOPICS_SHOWN = 3;

export function stateBadge({ state }) {
  const tone = { Stable: "good", Empty: null, Dead: "bad" }[state];
  return badge(
    state.replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`),
    tone === undefined ? "warn" : tone,
  );
}

/** Its bars compare the `items` with each other. */
export function lagColumn(items, sort) {
  const most = Math.max(1, ...items.map((each) => each.lag));
  return numbers(
    "Lag",
    ({ lag }) => h("span.metered", format.number(lag), meter(most, [[lag, "violet"]])),
    sort,
  );
}

function topicNames({ topics }) {
  const more = topics.length - TOPICS_SHOWN;
  return h(
    "span.muted",
    topics.slice(0, TOPICS_SHOWN).join(", ") || format.NONE,
    more > 0 && ` and ${format.number(more)} more`,
  );
}

/** With a `topic`, only the groups that read it, and their lag in it. */
export function groupsTable(view, topic) {
  return pagedTable(view, {
    load: (query, signal) => api.get("/groups", { ...query, topic }, signal),
    noun: "group",
    key: (group) => group.ref,
    open: (group) => go(links.group(group.ref)),
    filter: { label: "Filter groups" },
    columns: (items) => [
      {
        label: "Name",
        sort: "name",
        kind: "fill",
        cell: (group) => link(links.group(group.ref), group.name),
      },
      { label: "State", cell: stateBadge },
      { label: "Protocol", cell: (group) => h("span.muted", group.type) },
      !topic && { label: "Topics", kind: "fill narrow", cell: topicNames },
      numbers("Members", (group) => format.number(group.member_count)),
      lagColumn(items, "lag"),
    ],
    empty: () =>
      topic
        ? emptyState(
            "groups",
            "No group reads this topic",
            "A group appears here once it commits an offset in it.",
          )
        : emptyState("groups", "No groups", [
            "A consumer with a ",
            h("code", "group.id"),
            " appears here once it joins or commits.",
          ]),
  }).element;
}

export function groupsPage(view) {
  return [pageHeader("Groups"), groupsTable(view)];
}
