import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import * as format from "../core/format.js";
import { liveCards } from "../ui/live.js";
import { badge, card, facts, meter, notice, pageHeader } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { settingsTable } from "./settings.js";

const LISTENER_COLUMNS = [
  { label: "Name", cell: (each) => each.name },
  { label: "Address for clients", cell: (each) => h("code", each.address) },
  {
    label: "Protocol",
    cell: (each) => badge(each.protocol, each.protocol.endsWith("SSL") && "good"),
  },
  {
    label: "Logins",
    kind: "wraps",
    cell: (each) => each.sasl_mechanisms.join(", ") || format.NONE,
  },
];

function render(broker) {
  const usedBytes = broker.disk_size_bytes - broker.disk_free_bytes;
  const identity = facts([
    ["Version", broker.version],
    ["Cluster id", h("code", broker.cluster_id)],
    ["Node id", broker.node_id],
    [
      "Started",
      `${format.time(broker.started_ms)} (up ${format.duration(broker.now_ms - broker.started_ms)})`,
    ],
  ]);
  const isAllowed = broker.data_dir !== "";
  const storage = facts([
    isAllowed && ["Directory", h("code", broker.data_dir)],
    isAllowed && [
      "Bucket",
      broker.bucket_url ? h("code", broker.bucket_url) : h("span.faint", "none"),
    ],
    [
      "Durability",
      broker.durability === "fsync" ? "Synced before each answer" : "Left to the operating system",
    ],
    [
      "Disk",
      h(
        ".gauge",
        `${format.bytes(broker.disk_free_bytes)} free of ${format.bytes(broker.disk_size_bytes)}`,
        meter(broker.disk_size_bytes, [[usedBytes, "ochre"]]),
      ),
    ],
  ]);
  return [
    broker.problems.map((problem) => notice("bad", problem)),
    h(
      ".columns",
      { key: "facts" },
      card("Identity", h(".card-body", identity)),
      card("Storage", h(".card-body", storage)),
    ),
    card("Listeners", table(LISTENER_COLUMNS, broker.listeners)),
  ];
}

export function brokerPage(view) {
  return [
    pageHeader("Broker"),
    liveCards(view.signal, (own) => api.get("/broker", {}, own), render).element,
    h(
      "p.muted",
      "Settings are read at the start, from flags, ",
      h("code", "VARVE_*"),
      " variables and the config file.",
    ),
    settingsTable(view, { path: "/broker/config", own: "broker" }).element,
  ];
}
