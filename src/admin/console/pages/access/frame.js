import { button, pageHeader, tabs } from "../../ui/parts.js";

const TABS = [
  ["#/access", "Users"],
  ["#/access/acls", "ACLs"],
  ["#/access/quotas", "Quotas"],
];

/** What stands above each of the three tabs. */
export function accessFrame(current, addLabel, add) {
  return [
    pageHeader("Access", {
      actions:
        add && button(addLabel, add, { icon: "plus", kind: "primary", "data-shortcut": "n" }),
    }),
    tabs(TABS.map(([href, label]) => [href, label, label === current])),
  ];
}
