import * as api from "../core/api.js";
import { h } from "../core/dom.js";
import * as format from "../core/format.js";
import { previewDialog } from "../ui/dialog.js";
import {
  badge,
  button,
  emptyState,
  facts,
  moment,
  name,
  notice,
  pageHeader,
  toggle,
} from "../ui/parts.js";
import { numbers, pagedTable, tools } from "../ui/table.js";
import { toast } from "../ui/toast.js";
import { assignment } from "./groups/assignment.js";

const STATES = {
  Empty: ["Idle"],
  Ongoing: ["Open", "warn"],
  PrepareCommit: ["Committing", "info"],
  PrepareAbort: ["Aborting", "info"],
  CompleteCommit: ["Committed", "good"],
  CompleteAbort: ["Aborted", "bad"],
};

function abortDialog(transaction, done) {
  previewDialog({
    title: ["Abort the transaction of ", name(transaction.name)],
    confirmLabel: "Abort the transaction",
    isReady: true,
    async preview() {
      const [reply, apply] = await api.dryRun("POST", `/transactions/${transaction.ref}/abort`);
      return {
        summary: [
          facts([
            ["Began", moment(reply.transaction.started_ms)],
            ["Partitions", assignment(reply.transaction.topics)],
          ]),
          notice("warn", "Its records and offsets are discarded, and its producer is fenced."),
        ],
        async run() {
          await apply();
          toast("Aborted the transaction.");
          done();
        },
      };
    },
  });
}

export function transactionsPage(view) {
  const list = pagedTable(view, {
    load: (query, signal) =>
      api.get("/transactions", { ...query, state: view.query.state }, signal),
    noun: "transactional id",
    key: (each) => each.ref,
    filter: { label: "Filter transactional ids" },
    toolbar: toggle("Only open", Boolean(view.query.state), (isOn) => {
      view.remember({ state: isOn ? "Ongoing" : null });
      list.restart();
    }),
    columns: [
      { label: "Transactional id", kind: "fill", cell: (each) => h("span.name", name(each.name)) },
      { label: "State", cell: (each) => badge(...(STATES[each.state] ?? [each.state])) },
      { label: "Began", cell: (each) => moment(each.started_ms) },
      { label: "Partitions", kind: "wraps", cell: (each) => assignment(each.topics) },
      numbers("Producer", (each) => each.producer_id),
      numbers("Epoch", (each) => each.producer_epoch),
      numbers("Timeout", (each) => format.duration(each.timeout_ms)),
      tools(
        (each) =>
          each.state === "Ongoing" &&
          button("Abort", () => abortDialog(each, list.refresh), { kind: "small" }),
      ),
    ],
    empty: () =>
      view.query.state
        ? emptyState("check", "No transaction is open")
        : emptyState("transactions", "No transactions", [
            "A producer with a ",
            h("code", "transactional.id"),
            " appears here once it connects.",
          ]),
  });
  return [pageHeader("Transactions"), list.element];
}
