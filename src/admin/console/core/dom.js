// Builds and updates elements. Nothing here parses markup: a string always becomes text, with its
// hidden characters made visible, so no caller can forget to escape.
import { visibleNodes, visibleString } from "./text.js";

const handlersOf = new WeakMap();

function dispatch(event) {
  handlersOf.get(event.currentTarget)?.[event.type]?.(event);
}

function listen(element, handlers) {
  handlersOf.set(element, handlers);
  for (const type of Object.keys(handlers)) element.addEventListener(type, dispatch);
}

function toNodes(children) {
  return [children].flat(Infinity).flatMap((child) => {
    if (child == null || child === false || child === "") return [];
    return child instanceof Node ? child : visibleNodes(String(child));
  });
}

function isProperties(value) {
  return value?.constructor === Object;
}

function fill(element, classes, rest) {
  const { class: more, style, ...properties } = isProperties(rest[0]) ? rest.shift() : {};
  const names = [classes, more].flat().filter(Boolean).join(" ");
  if (names) element.setAttribute("class", names);
  for (const [name, value] of Object.entries(style ?? {})) element.style.setProperty(name, value);

  const handlers = {};
  for (const [name, value] of Object.entries(properties)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) handlers[name.slice(2)] = value;
    else if (name === "key") element.setAttribute("data-key", value);
    else element.setAttribute(name, value === true ? "" : visibleString(String(value)));
  }
  if (Object.keys(handlers).length > 0) listen(element, handlers);
  for (const node of toNodes(rest)) element.append(node);
  return element;
}

/** h("a.quiet", { href, onclick }, "text", child, [more]). The properties may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag || "div"), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

export function replace(parent, ...children) {
  parent.replaceChildren(...toNodes(children));
}

function morph(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style")
      old.style.cssText = value; // The policy forbids setting the attribute.
    else old.setAttribute(name, value);
  }
  if (handlersOf.has(fresh) || handlersOf.has(old)) listen(old, handlersOf.get(fresh) ?? {});
  morphChildren(old, [...fresh.childNodes]);
}

function morphChildren(parent, nodes) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = new Map();
  for (const old of [...parent.childNodes].reverse()) {
    if (!spare.has(identity(old))) spare.set(identity(old), []);
    spare.get(identity(old)).push(old);
  }
  const wanted = nodes.map((node) => {
    const old = spare.get(identity(node))?.pop();
    if (old) morph(old, node);
    return old ?? node;
  });
  for (const old of [...spare.values()].flat()) old.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * As `replace`, but changes the elements that are there, so that focus, selection and scrolling
 * survive a refresh. Siblings are matched by `key`, or else in order. The children must be new, and
 * their handlers must use the event's target, since the elements given here may be thrown away.
 */
export function update(parent, ...children) {
  morphChildren(parent, toNodes(children));
}

let idCount = 0;

export function newId() {
  return `id-${++idCount}`;
}
