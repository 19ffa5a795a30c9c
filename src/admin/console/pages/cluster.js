import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import * as format from "../core/format.js";
import { previewDialog } from "../ui/dialog.js";
import { liveCards } from "../ui/live.js";
import {
  badge,
  button,
  card,
  emptyState,
  facts,
  moment,
  name,
  notice,
  pageHeader,
} from "../ui/parts.js";
import { numbers, table, tools } from "../ui/table.js";
import { toast } from "../ui/toast.js";

const STATES = {
  starting: ["Starting", "info"],
  serving: ["Serving", "good"],
  draining: ["Draining", "warn"],
  leaving: ["Stopping", "warn"],
  lost: ["Lost", "bad"],
};

function stateBadge({ state, partition_count, coordinator_count }) {
  const isDrained = state === "draining" && partition_count + coordinator_count === 0;
  return isDrained ? badge("Drained") : badge(...(STATES[state] ?? [state]));
}

function drainDialog(broker, done) {
  const isUndo = broker.state === "draining";
  const path = `/cluster/brokers/${broker.node_id}/drain`;
  previewDialog({
    title: `${isUndo ? "Resume" : "Drain"} broker ${broker.node_id}`,
    confirmLabel: isUndo ? "Resume the broker" : "Drain the broker",
    isReady: true,
    async preview() {
      const [, apply] = await api.dryRun(isUndo ? "DELETE" : "POST", path);
      const moved = isUndo
        ? "It takes its share of the partitions again."
        : `The others take its ${format.count(broker.partition_count, "partition")}.`;
      return {
        summary: [notice("info", moved, " No data is copied, and clients follow by themselves.")],
        async run() {
          await apply();
          toast(`Broker ${broker.node_id} is ${isUndo ? "serving" : "draining"}.`);
          done();
        },
      };
    },
  });
}

function brokerTable(cluster, refresh) {
  const actions = { serving: "Drain", draining: "Resume" };
  const columns = [
    { label: "Broker", cell: (each) => h("span.name", each.node_id) },
    { label: "State", cell: stateBadge },
    { label: "Role", cell: (each) => each.controller && "Controller" },
    {
      label: "Addresses",
      kind: "fill",
      cell: (each) => name(each.listeners.map(({ address }) => address).join(", ")),
    },
    cluster.brokers.some((each) => each.rack) && {
      label: "Rack",
      cell: (each) => name(each.rack ?? format.NONE),
    },
    numbers("Partitions", (each) => format.number(each.partition_count)),
    numbers("Coordinators", (each) => format.number(each.coordinator_count)),
    { label: "Version", cell: (each) => name(each.version) },
    { label: "Started", cell: (each) => moment(each.started_ms) },
    tools(
      (each) =>
        each.state in actions &&
        button(actions[each.state], () => drainDialog(each, refresh), { kind: "small" }),
    ),
  ];
  return table(columns, cluster.brokers, { key: (each) => each.node_id });
}

function clusterCards(cluster, refresh) {
  if (!cluster.enabled) {
    const how = [
      "Brokers that share ",
      h("code", "cluster.etcd"),
      " and ",
      h("code", "bucket.url"),
      " form a cluster.",
    ];
    return [card(null, emptyState("cluster", "This is a single broker", how))];
  }
  const about = facts([
    ["Cluster id", name(cluster.cluster_id)],
    ["Format", cluster.format],
    ["Logs without a leader", format.number(cluster.leaderless_count)],
    ["This console's broker", cluster.node_id],
  ]);
  return [
    cluster.isolated && notice("warn", "This broker is cut off from etcd, so this may be old."),
    card("Brokers", brokerTable(cluster, refresh)),
    card("About", h(".card-body", about)),
  ];
}

export function clusterPage(view) {
  const cards = liveCards(
    view.signal,
    (signal) => api.get("/cluster", {}, signal),
    (cluster) => clusterCards(cluster, () => cards.refresh()),
    { everyMs: 1000 },
  );
  return [pageHeader("Cluster"), cards.element];
}
