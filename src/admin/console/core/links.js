// The addresses of the console's pages.
import { path, withQuery } from "./router.js";

export const topic = (name, tab = "records") => path`#/topics/${name}/${tab}`;
export const partition = (name, index) => path`#/topics/${name}/partitions/${index}`;
export const group = (ref) => `#/groups/${ref}`;
export const snapshot = (name) => path`#/snapshots/${name}`;

export function record(name, index, offset) {
  return withQuery(topic(name), { from: "offset", at: offset, partitions: index });
}
