// Routes live in the fragment, as in #/topics/orders/records?partition=3. So every view has a link,
// and the console works below any path of a proxy.

/** Percent-encodes what is put in: path`/topics/${name}`. */
export function path(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

export function withQuery(base, values = {}) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return given.length > 0 ? `${base}?${new URLSearchParams(given)}` : base;
}

/** Shows the view at once. The browser's own event could come after the next key. */
export function go(hash) {
  if (new URL(hash, location.href).href === location.href) return;
  history.pushState(null, "", hash);
  reload();
}

/** Does the same for a plain click on a link to a view. */
export function followLink(event) {
  const link = event.target.closest?.('a[href^="#/"]');
  const wantsElsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (!link || wantsElsewhere || event.button !== 0 || event.defaultPrevented) return;
  event.preventDefault();
  go(link.hash);
}

/** Begins the current view again, after a change that all of it must show. */
export function reload() {
  dispatchEvent(new Event("hashchange"));
}

function match(pattern, segments) {
  const wanted = pattern.split("/");
  if (wanted.length !== segments.length) return null;
  const params = {};
  for (const [i, part] of wanted.entries()) {
    if (part.startsWith(":")) params[part.slice(1)] = decode(segments[i]);
    else if (part.startsWith("*")) params[part.slice(1)] = asRef(segments[i]);
    else if (part !== segments[i]) return null;
  }
  return params;
}

function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

// The API's refs stay encoded, since the names that they stand for need not be UTF-8.
function asRef(segment) {
  return segment.replace(/[^%@]+/g, encodeURIComponent);
}

let visit = new AbortController();

/** Ends the current view: its requests and timers stop. */
export function leave() {
  visit.abort();
  visit = new AbortController();
}

/**
 * Ends the current view and begins the one that the address names. `routes` maps patterns such as
 * /topics/:name and /groups/*ref to pages. A page is a function from the view to its elements.
 */
export function enter(routes) {
  leave();
  const [, place, search] = /^#?([^?]*)\??(.*)$/s.exec(location.hash);
  const segments = (place || "/").split("/");
  const query = Object.fromEntries(new URLSearchParams(search));
  const { signal } = visit;
  const view = {
    section: segments[1],
    query,
    signal,
    /** Keeps state in the address, without a step in the history. */
    remember(values) {
      Object.assign(query, values);
      if (!signal.aborted) history.replaceState(null, "", withQuery(`#${place || "/"}`, query));
    },
  };
  for (const [pattern, page] of Object.entries(routes)) {
    const params = match(pattern, segments);
    if (params) return { page, view: { ...view, params } };
  }
  return { page: null, view };
}
