// Starts the console: finds out who the user is, asks for a login if need be, and follows the routes.
import * as api from "./core/api.js";
import { h, replace } from "./core/dom.js";
import { enter, followLink, leave } from "./core/router.js";
import { startSampling } from "./core/stats.js";
import { aclsPage } from "./pages/access/acls.js";
import { quotasPage } from "./pages/access/quotas.js";
import { usersPage } from "./pages/access/users.js";
import { brokerPage } from "./pages/broker.js";
import { clusterPage } from "./pages/cluster.js";
import { groupPage } from "./pages/groups/group.js";
import { groupsPage } from "./pages/groups/list.js";
import { snapshotPage, snapshotsPage } from "./pages/history/snapshots.js";
import { loginPage } from "./pages/login.js";
import { overviewPage } from "./pages/overview.js";
import { topicsPage } from "./pages/topics/list.js";
import { topicPage } from "./pages/topics/topic.js";
import { transactionsPage } from "./pages/transactions.js";
import { closeDialogs } from "./ui/dialog.js";
import { listenToKeys } from "./ui/keys.js";
import { failure } from "./ui/live.js";
import { card, emptyState, pageHeader } from "./ui/parts.js";
import { SECTIONS, shell } from "./ui/shell.js";
import { toasts } from "./ui/toast.js";

const RETRY_MS = 2000;

const ROUTES = {
  "/": overviewPage,
  "/topics": topicsPage,
  "/topics/:topic": topicPage,
  "/topics/:topic/:tab": topicPage,
  "/topics/:topic/partitions/:partition": topicPage,
  "/groups": groupsPage,
  "/groups/*group": groupPage,
  "/transactions": transactionsPage,
  "/snapshots": snapshotsPage,
  "/snapshots/:snapshot": snapshotPage,
  "/access": usersPage,
  "/access/acls": aclsPage,
  "/access/quotas": quotasPage,
  "/cluster": clusterPage,
  "/broker": brokerPage,
};

function missingPage() {
  const back = h("a.button", { href: "#/" }, "Go to the overview");
  return [
    pageHeader("Not found"),
    card(null, emptyState("search", "There is no such page", null, back)),
  ];
}

function startSession(caller) {
  const session = new AbortController();
  const { signal } = session;
  const frame = shell(signal, caller, () => end());

  function end(reason) {
    session.abort();
    leave();
    closeDialogs();
    api.setAuthorization(null);
    replace(document.body, loginPage(startSession, reason));
  }

  function follow() {
    closeDialogs();
    const { page, view } = enter(ROUTES);
    frame.show(view.section, (page ?? missingPage)({ ...view, caller }));
  }

  replace(document.body, frame.element, toasts);
  addEventListener("hashchange", follow, { signal });
  addEventListener("click", followLink, { signal });
  api.connection.addEventListener(
    "login_required",
    () => end("The broker no longer accepts your login."),
    { signal },
  );
  startSampling(signal);
  follow();
}

async function start() {
  let caller;
  try {
    caller = await api.get("/whoami");
  } catch (error) {
    const needsLogin = error.code === "login_required";
    replace(document.body, needsLogin ? loginPage(startSession) : h("main.login", failure(error)));
    if (!needsLogin) setTimeout(start, RETRY_MS);
    return;
  }
  startSession(caller);
}

listenToKeys(SECTIONS);
start();
