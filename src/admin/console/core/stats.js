// Turns the broker's counters into rates. It samples on every page, so that the overview's charts
// have a past whenever they are opened.
import * as api from "./api.js";
import { poll } from "./poll.js";

export const KEPT_MS = 15 * 60_000;
const EVERY_MS = 1000;
const PAUSE_MS = 15_000; // Counters further apart than this say little about any one moment.

/** Sends "change". `samples` are oldest first. One with only `at` marks a break. */
export const stats = Object.assign(new EventTarget(), { samples: [], counters: null, error: null });

/** In seconds, of the requests between two readings of a histogram. Null if there were none. */
export function quantile(share, boundsUs, before, after) {
  const counts = after.counts.map((count, i) => count - before.counts[i]);
  let rank = share * counts.reduce((sum, count) => sum + count);
  for (const [i, count] of counts.entries()) {
    if (count > 0 && rank <= count) {
      const low = boundsUs[i - 1] ?? 0;
      return (low + (((boundsUs[i] ?? low) - low) * rank) / count) / 1e6;
    }
    rank -= count;
  }
  return null;
}

export function sampleBetween(before, after) {
  const passedMs = after.uptime_ms - before.uptime_ms;
  const isRestarted = passedMs <= 0 || after.request_count < before.request_count;
  if (isRestarted || after.now_ms - before.now_ms > PAUSE_MS) return { at: after.now_ms };
  const rate = (name) => (Math.max(0, after[name] - before[name]) * 1000) / passedMs;
  const latency = (name, share) =>
    quantile(share, after.latency_bounds_us, before[name], after[name]);
  return {
    at: after.now_ms,
    producedBytes: rate("produced_bytes"),
    fetchedBytes: rate("fetched_bytes"),
    producedRecords: rate("produced_records"),
    requests: rate("request_count"),
    errors: rate("error_count"),
    cores: rate("cpu_ms") / 1000,
    produceP50: latency("produce_latency", 0.5),
    produceP99: latency("produce_latency", 0.99),
    fetchP50: latency("fetch_latency", 0.5),
    fetchP99: latency("fetch_latency", 0.99),
  };
}

export function startSampling(signal) {
  Object.assign(stats, { samples: [], counters: null, error: null });
  poll(signal, EVERY_MS, async (own) => {
    if (stats.error?.code === "denied") return; // Each further try would go to the audit log.
    try {
      const counters = await api.get("/broker/stats", {}, own);
      const isKept = ({ at }) => at > counters.now_ms - KEPT_MS && at < counters.now_ms;
      stats.samples = stats.samples.filter(isKept);
      if (stats.counters) stats.samples.push(sampleBetween(stats.counters, counters));
      Object.assign(stats, { counters, error: null });
    } catch (error) {
      if (own.aborted) return;
      stats.error = error;
    }
    stats.dispatchEvent(new Event("change"));
  });
}
