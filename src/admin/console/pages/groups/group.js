import * as api from "../../core/api.js";
import { h, update } from "../../core/dom.js";
import * as format from "../../core/format.js";
import * as links from "../../core/links.js";
import { withQuery } from "../../core/router.js";
import { liveCards } from "../../ui/live.js";
import { button, emptyState, link, name, pageHeader, stat, tabs } from "../../ui/parts.js";
import { numbers, pagedTable, pageOf } from "../../ui/table.js";
import { assignment } from "./assignment.js";
import { deleteDialog, seekDialog } from "./dialogs.js";
import { lagColumn, stateBadge } from "./list.js";

const PARENT = ["#/groups", "Groups"];

function offsetsTable(view, path) {
  const committed = ({ topic, partition, offset }) =>
    offset === null
      ? h("span.faint", "none")
      : h(
          "a",
          {
            href: links.record(topic, partition, offset),
            title: "See the records that it reads next",
          },
          format.number(offset),
        );
  return pagedTable(view, {
    load: (query, signal) => api.get(`${path}/offsets`, query, signal),
    noun: "partition",
    key: (each) => `${each.topic} ${each.partition}`,
    columns: (items) => [
      {
        label: "Topic",
        kind: "fill narrow",
        cell: (each) => link(links.partition(each.topic, each.partition), each.topic),
      },
      numbers("Partition", (each) => each.partition),
      {
        label: "Consumer",
        kind: "fill narrow",
        cell: (each) =>
          each.client_id === null
            ? format.NONE
            : [name(each.client_id), h("span.faint.aside", each.host)],
      },
      numbers("Committed", committed),
      numbers("End", (each) => format.number(each.end_offset)),
      lagColumn(items),
    ],
    empty: () =>
      emptyState(
        "seek",
        "No offsets",
        "The group has committed nothing, and has no partitions assigned.",
      ),
  });
}

function membersTable(view, path) {
  return pagedTable(view, {
    load: async (query, signal) => pageOf((await api.get(path, {}, signal)).members, query),
    noun: "member",
    key: (member) => member.id,
    columns: [
      {
        label: "Client id",
        kind: "fill narrow",
        cell: (member) => h("span.name", name(member.client_id)),
      },
      {
        label: "Member id",
        kind: "fill narrow",
        cell: (member) => h("code.muted", { title: member.id }, name(member.id)),
      },
      {
        label: "Instance id",
        kind: "wraps",
        cell: (member) => (member.instance_id === null ? format.NONE : name(member.instance_id)),
      },
      { label: "Host", cell: (member) => member.host },
      { label: "Partitions", kind: "wraps", cell: (member) => assignment(member.assignment) },
    ],
    empty: () =>
      emptyState(
        "groups",
        "No members",
        "No consumer is in the group now, so its offsets can be moved.",
      ),
  });
}

export function groupPage(view) {
  const path = `/groups/${view.params.group}`;
  const isOnMembers = view.query.tab === "members";
  const header = h("div", pageHeader("…", { parent: PARENT }));
  const list = (isOnMembers ? membersTable : offsetsTable)(view, path);
  const href = links.group(view.params.group);
  const below = h(
    ".stack",
    tabs([
      [href, "Offsets", !isOnMembers],
      [withQuery(href, { tab: "members" }), "Members", isOnMembers],
    ]),
    list.element,
  );

  async function load(signal) {
    try {
      const detail = await api.get(path, {}, signal);
      below.hidden = false;
      return detail;
    } catch (error) {
      if (error.code === "not_found" || error.code === "denied") below.hidden = true;
      throw error;
    }
  }

  function render({ group, assignor }) {
    const refresh = () => [summary, list].forEach((each) => each.refresh());
    const actions = [
      button("Move offsets", () => seekDialog(group, refresh), { icon: "seek" }),
      button("Delete", () => deleteDialog(group), { icon: "trash" }),
    ];
    update(header, pageHeader(group.name, { parent: PARENT, about: stateBadge(group), actions }));
    return h(
      "section.card.stats",
      stat("Lag", format.number(group.lag)),
      stat("Members", format.number(group.member_count)),
      stat("Topics", format.number(group.topics.length)),
      stat("Protocol", group.type),
      stat("Assignor", assignor ? name(assignor) : format.NONE),
    );
  }

  const summary = liveCards(view.signal, load, render);
  return [header, summary.element, below];
}
