// Line icons on a grid of 24.
import { svg } from "../core/dom.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  overview: "M3 12h4l3-8 4 16 3-8h4",
  topics: "M3 7l9-4 9 4-9 4zM3 12l9 4 9-4M3 17l9 4 9-4",
  groups: `${circle(9, 8, 3.5)}M2.5 20c0-7 13-7 13 0M16 4.7c3.5 1 3.5 5.6 0 6.6M18.5 15c2 .8 3 2.5 3 5`,
  transactions: "M4 8h16l-4-4M20 16H4l4 4",
  cluster: `${circle(12, 5.5, 2.5)}${circle(5.5, 18, 2.5)}${circle(18.5, 18, 2.5)}M10.8 7.8l-4.1 8M13.2 7.8l4.1 8M8 18h8`,
  snapshots: `M3 8h4l2-3h6l2 3h4v11H3z${circle(12, 13, 3.2)}`,
  security: "M12 3l8 3v6c0 4.5-3.5 7.5-8 9-4.5-1.5-8-4.5-8-9V6zM9 12l2 2 4-4",
  broker: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01",
  search: `${circle(11, 11, 6.5)}M16 16l4.5 4.5`,
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  check: "M5 12.5l4.5 4.5L19 7.5",
  left: "M14.5 6l-6 6 6 6",
  right: "M9.5 6l6 6-6 6",
  down: "M6 9.5l6 6 6-6",
  up: "M6 14.5l6-6 6 6",
  play: "M7 5l12 7-12 7z",
  pause: "M8 5v14M16 5v14",
  refresh: "M20 12a8 8 0 1 1-2.6-5.9L20 8.5M20 4v4.5h-4.5",
  undo: "M4 12a8 8 0 1 0 2.6-5.9L4 8.5M4 4v4.5h4.5",
  send: "M21 3L10.5 13.5M21 3l-6.5 18-4-7.5L3 9.5z",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  link: "M10 14l4-4M8.5 11L6 13.5a3.2 3.2 0 0 0 4.5 4.5l2.5-2.5M15.5 13l2.5-2.5A3.2 3.2 0 0 0 13.5 6L11 8.5",
  edit: "M4 20l1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
  fork: `${circle(6, 5, 2)}${circle(6, 19, 2)}${circle(18, 7, 2)}M6 7v10M18 9c0 5-12 3-12 8`,
  cut: `${circle(6, 6.5, 2.5)}${circle(6, 17.5, 2.5)}M8 8l12 11M8 16L20 5`,
  trim: "M19 4v16M4 12h11M11 8l4 4-4 4",
  key: `${circle(8, 15.5, 4)}M11 12.5L19.5 4M16 7.5l3 3`,
  seek: `${circle(12, 12, 7)}M12 2v5M12 17v5M2 12h5M17 12h5`,
  warning: "M12 4l9.5 16h-19zM12 10v4.5M12 17.3h.01",
  info: `${circle(12, 12, 9)}M12 11v5M12 8h.01`,
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z",
  keyboard: "M3 6h18v12H3zM7 10h.01M12 10h.01M17 10h.01M8 14.5h8",
  logout: "M10 4H5v16h5M10 12h11M17 8l4 4-4 4",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
};

export function icon(name) {
  return svg(
    "svg.icon",
    { viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );
}
