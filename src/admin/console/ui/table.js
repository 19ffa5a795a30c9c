// Tables. Only one page of rows is ever fetched or drawn, so their cost does not grow with a list.
import { h } from "../core/dom.js";
import * as format from "../core/format.js";
import { debounce } from "../core/poll.js";
import { icon } from "./icons.js";
import { live } from "./live.js";
import { emptyState, iconButton, searchBox } from "./parts.js";

/** A column of numbers. `sort` is the API's name for its order. */
export function numbers(label, cell, sort) {
  return { label, cell, sort, kind: "number" };
}

/** A column of buttons. */
export function tools(cell) {
  return { label: "Actions", cell, kind: "tools" };
}

function heading({ label, kind, sort }, order) {
  const isSorted = sort !== undefined && sort === order?.current;
  const isAscending = sort === "name";
  return h(
    "th",
    {
      scope: "col",
      class: kind,
      "aria-sort": isSorted && (isAscending ? "ascending" : "descending"),
    },
    sort && order
      ? h(
          "button",
          { type: "button", onclick: () => order.set(sort) },
          label,
          icon(isAscending ? "up" : "down"),
        )
      : h("span", { class: kind === "tools" && "for-readers" }, label),
  );
}

/**
 * `columns` are { label, cell(item), kind, sort }, and false ones are left out. With `open`, a click
 * anywhere on a row calls it; the row should also hold a link or button that does the same.
 */
export function table(columns, items, { key, open, order } = {}) {
  const shown = columns.filter(Boolean);
  const row = (item) => {
    const onclick = ({ target }) => {
      if (!target.closest("a, button") && getSelection().isCollapsed) open(item);
    };
    return h(
      "tr",
      { key: key?.(item), "data-row": true, class: open && "opens", onclick: open && onclick },
      shown.map(({ cell, kind }) => h("td", { class: kind }, [cell(item)])),
    );
  };
  const head = h(
    "thead",
    h(
      "tr",
      shown.map((column) => heading(column, order)),
    ),
  );
  return h(".table-scroll", h("table", head, h("tbody", items.map(row))));
}

/** `back` and `forward` are false where there is no such page. */
export function pager(text, back, forward) {
  // Not `disabled`, which would drop the focus on reaching the last page.
  const step = (name, label, key, action) =>
    iconButton(name, label, action || null, {
      "data-shortcut": key,
      "aria-disabled": String(!action),
    });
  return h(
    ".pager",
    h("span", text),
    (back || forward) && [
      step("left", "Previous page", "[", back),
      step("right", "Next page", "]", forward),
    ],
  );
}

export function countedPager({ page, size, total, noun }, turnTo) {
  const first = page * size;
  const last = Math.min(total, first + size);
  const all = format.count(total, noun);
  const text =
    total <= size ? all : `${format.number(first + 1)} – ${format.number(last)} of ${all}`;
  return pager(
    text,
    page > 0 && (() => turnTo(page - 1)),
    last < total && (() => turnTo(page + 1)),
  );
}

/**
 * A card with a live, paged table. Its filter, order and page are kept in the address.
 *
 * load(query, signal): gives the API's { items, total } for { limit, skip, contains, sort }
 * columns: as for `table`, or a function of the page's items that gives them
 * noun, empty(): what a row is, and what is shown if there is none
 * filter: the label of a filter box, and the parameter that it fills
 * title, toolbar: what else stands above the table
 */
export function pagedTable(
  view,
  { load, columns, key, open, noun, empty, filter, title, toolbar, size = 50, everyMs },
) {
  let { filter: text = "", sort } = view.query;
  let page = /^[1-9]\d{0,6}$/.test(view.query.page) ? view.query.page - 1 : 0;

  async function loadPage(signal) {
    const query = { limit: size, skip: page * size, sort };
    if (filter && text !== "") query[filter.parameter ?? "contains"] = text;
    const reply = await load(query, signal);
    if (page === 0 || reply.total > query.skip) return { ...reply, page, text };
    page = Math.max(0, Math.ceil(reply.total / size) - 1); // The list has shrunk.
    return loadPage(signal);
  }

  function render({ items, total, ...asked }) {
    if (total === 0) {
      const unmatched = () =>
        emptyState("search", `No ${noun} matches`, [
          "Nothing has “",
          h("bdi", asked.text),
          "” in it.",
        ]);
      return h(".table-note", asked.text === "" ? empty() : unmatched());
    }
    const order = { current: sort ?? "name", set: (next) => turnTo(0, next) };
    return [
      table(typeof columns === "function" ? columns(items) : columns, items, { key, open, order }),
      countedPager({ page: asked.page, size, total, noun }, turnTo),
    ];
  }

  function turnTo(nextPage, nextSort = sort) {
    [page, sort] = [nextPage, nextSort];
    view.remember({ page: page > 0 ? page + 1 : null, sort, filter: text });
    return body.refresh();
  }

  const restart = () => turnTo(0);
  const restartSoon = debounce(150, restart);
  const search = () =>
    searchBox(filter.label, text, (typed) => {
      text = typed;
      restartSoon();
    });
  const body = live(view.signal, loadPage, render, { everyMs, element: h(".table-body") });
  const head =
    (title || filter || toolbar) &&
    h(".toolbar", title && h("h2", title), filter && search(), toolbar);
  return { element: h("section.card", head, body.element), refresh: body.refresh, restart };
}

/** A `load` for `pagedTable` from a list that comes whole. */
export function pageOf(items, { skip, limit }) {
  return { items: items.slice(skip, skip + limit), total: items.length };
}

const EXCERPT_ROWS = 100;

/** The start of a list, for a dialog. */
export function excerpt(columns, items) {
  const more = items.length - EXCERPT_ROWS;
  return [
    items.length > 0 && table(columns, items.slice(0, EXCERPT_ROWS)),
    more > 0 && h("p.faint", `And ${format.number(more)} more.`),
  ];
}
