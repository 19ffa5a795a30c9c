// Reads a topic's records for the browser: page by page, or following the end.
import * as api from "../../core/api.js";
import { path } from "../../core/router.js";

export const PAGE_RECORDS = 50;
export const TAIL_RECORDS = 100;
const LIST_FIELD_BYTES = 1024; // A row shows no more. The record's own view loads the rest.
const TAIL_READS_MAX = 4;

export const recordKey = (record) => `${record.partition} ${record.offset}`;

function read(topic, query, signal) {
  return api.post(
    path`/topics/${topic}/records/query`,
    { field_bytes_max: LIST_FIELD_BYTES, ...query },
    signal,
  );
}

/**
 * Fills `page`, which is { items, scannedCount, position, isDone }, from its position on. The
 * work for one request is bounded, so a search takes several; `progress` is called after each.
 */
export async function fillPage(topic, filter, page, signal, progress) {
  while (!page.isDone && page.items.length < PAGE_RECORDS) {
    const reply = await read(
      topic,
      { ...filter, ...page.position, limit: PAGE_RECORDS - page.items.length },
      signal,
    );
    page.items.push(...reply.items);
    page.scannedCount += reply.scanned_count;
    page.position = { direction: page.position.direction, cursor: reply.next };
    page.isDone = reply.done;
    progress();
  }
}

export function newPage(position) {
  return { items: [], scannedCount: 0, position, isDone: false };
}

export function newTail() {
  return { items: [], cursor: null, hasSkipped: false };
}

/**
 * Puts what has arrived in front of `tail.items`. If records arrive faster than it reads, it goes
 * on from the newest, so that it is never behind.
 */
export async function advanceTail(topic, filter, tail, signal) {
  const query = { ...filter, limit: TAIL_RECORDS };
  if (tail.cursor !== null) {
    for (let i = 0; i < TAIL_READS_MAX; i++) {
      const reply = await read(topic, { ...query, cursor: tail.cursor }, signal);
      const known = new Set(tail.items.map(recordKey));
      const arrived = reply.items.filter((record) => !known.has(recordKey(record)));
      tail.items = [...arrived.reverse(), ...tail.items].slice(0, TAIL_RECORDS);
      tail.cursor = reply.next;
      if (reply.done) return;
    }
    tail.hasSkipped = true;
  }
  const reply = await read(topic, { ...query, direction: "backward" }, signal);
  if (reply.items.length > 0) tail.items = reply.items;
  tail.cursor = reply.tail;
}

export function isTruncated({ key, value, headers }) {
  return [key, value, ...headers.flatMap((each) => [each.key, each.value])].some(
    (field) => field?.truncated,
  );
}

/** The same record, with as much of it as the API gives. */
export async function readWhole(topic, { partition, offset }) {
  const query = {
    partitions: [partition],
    offset,
    limit: 1,
    isolation: "read_uncommitted",
    field_bytes_max: 16 << 20,
  };
  const [record] = (await read(topic, query)).items;
  if (record?.offset !== offset)
    throw new Error("The record is no longer in the log, so only its start is shown.");
  return record;
}
