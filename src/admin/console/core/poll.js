/**
 * Runs `step` now and then every `everyMs`, one run at a time, until `signal` aborts. It rests
 * while the tab is hidden, and for longer after a slow run, so that open consoles cost a busy
 * broker little. Returns a function that cancels the current run and begins another.
 */
export function poll(signal, everyMs, step) {
  let timer;
  let current;
  let isDue = false;

  async function run() {
    clearTimeout(timer);
    current?.abort();
    if (signal.aborted) return;
    const own = (current = new AbortController());
    const began = performance.now();
    isDue = false;
    try {
      await step(own.signal);
    } finally {
      const restMs = Math.max(everyMs, Math.min(4 * (performance.now() - began), 5 * everyMs));
      if (!own.signal.aborted && Number.isFinite(everyMs)) timer = setTimeout(wake, restMs);
    }
  }

  function wake() {
    isDue = true;
    if (!document.hidden) run();
  }

  document.addEventListener("visibilitychange", () => isDue && wake(), { signal });
  signal.addEventListener("abort", () => {
    clearTimeout(timer);
    current?.abort();
  });
  queueMicrotask(() => current ?? run());
  return run;
}

export function debounce(delayMs, action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, delayMs);
  };
}
