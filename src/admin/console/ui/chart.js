// A chart of lines over time. The pointer or the arrow keys read out single samples.
import { h, svg, update } from "../core/dom.js";
import * as format from "../core/format.js";
import { swatch } from "./parts.js";

const HEIGHT = 176;
const MARGIN = { left: 68, right: 14, top: 10, bottom: 24 };
const TIME_STEPS_MS = [10, 15, 30, 60, 120, 300, 600].map((seconds) => seconds * 1000);

/** Round values from 0 to at least `most`. With a `base` of 1024 they are round in KiB or MiB. */
function valueTicks(most, base) {
  const unit = base ** Math.max(0, Math.floor(Math.log(most) / Math.log(base)));
  const rough = most / unit / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((each) => each * power >= rough) * power * unit;
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, i) => i * step);
}

function timeTicks(start, end, countMax) {
  const step =
    TIME_STEPS_MS.find((each) => (end - start) / each <= countMax) ?? TIME_STEPS_MS.at(-1);
  const ticks = [];
  for (let at = Math.ceil(start / step) * step; at <= end; at += step) ticks.push(at);
  return ticks.map((at) => [at, format.clock(at).slice(0, step < 60_000 ? 8 : 5)]);
}

/** Splits samples where one has no value. */
function runsOf(samples, value) {
  const runs = [[]];
  for (const sample of samples) {
    if (value(sample) != null) runs.at(-1).push(sample);
    else if (runs.at(-1).length > 0) runs.push([]);
  }
  return runs.filter((run) => run.length > 0);
}

function drawSeries({ value, colour }, samples, x, y) {
  let line = "";
  let area = "";
  for (const run of runsOf(samples, value)) {
    const points = run
      .map((each) => `${x(each.at).toFixed(1)} ${y(value(each)).toFixed(1)}`)
      .join("L");
    line += `M${points}h0`; // The empty step gives a lone sample its dot.
    area += `M${points}V${y(0)}H${x(run[0].at).toFixed(1)}z`;
  }
  return svg(
    "g",
    { class: colour },
    svg("path.chart-area", { d: area }),
    svg("path.chart-line", { d: line }),
  );
}

/**
 * `series` are { label, colour, value(sample) }. `least` is the smallest top of the axis.
 * `show` takes samples that each have a time `at`, oldest first, and the span to draw.
 */
export function lineChart(signal, { title, series, formatValue, least, base = 1000 }) {
  let samples = [];
  let spanMs = 1;
  let pickedAt = null;
  let timeAt = () => null;

  const legend = h(".legend");
  const plot = h(".chart", {
    tabindex: 0,
    role: "img",
    onpointermove: (event) => pick(timeAt(event.clientX - plot.getBoundingClientRect().left)),
    onpointerleave: () => pick(null),
    onblur: () => pick(null),
    onkeydown(event) {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step || samples.length === 0) return;
      const at = pickedAt === null ? samples.length - 1 : samples.indexOf(nearest()) + step;
      pick((samples[at] ?? nearest()).at);
      event.preventDefault();
    },
  });

  function pick(at) {
    pickedAt = at;
    draw();
  }

  function nearest() {
    const distance = (sample) => Math.abs(sample.at - pickedAt);
    return samples.reduce((best, each) => (distance(each) < distance(best) ? each : best));
  }

  function draw() {
    const width = plot.clientWidth;
    if (width === 0) return;
    const end = samples.at(-1)?.at ?? Date.now();
    const innerWidth = width - MARGIN.left - MARGIN.right;
    const values = series.flatMap((each) => samples.map((sample) => each.value(sample) ?? 0));
    const ticks = valueTicks(Math.max(least, ...values), base);
    const x = (at) => MARGIN.left + innerWidth * (1 - (end - at) / spanMs);
    const y = (value) =>
      MARGIN.top + (HEIGHT - MARGIN.top - MARGIN.bottom) * (1 - value / ticks.at(-1));
    timeAt = (left) => end - spanMs * (1 - (left - MARGIN.left) / innerWidth);

    const picked = pickedAt !== null && samples.length > 0 ? nearest() : null;
    const shown = picked ?? samples.at(-1);
    const reading = (each) => formatValue(shown ? each.value(shown) : null);
    const dot = (each) =>
      each.value(picked) != null &&
      svg("circle.chart-dot", {
        class: each.colour,
        cx: x(picked.at),
        cy: y(each.value(picked)),
        r: 3.5,
      });
    update(
      plot,
      svg(
        "svg",
        { width, height: HEIGHT },
        ticks.map((tick) => [
          svg("path.chart-grid", {
            d: `M${MARGIN.left} ${Math.round(y(tick)) + 0.5}h${innerWidth}`,
          }),
          svg("text.chart-value", { x: MARGIN.left - 8, y: y(tick) + 4 }, formatValue(tick)),
        ]),
        timeTicks(end - spanMs, end - (spanMs * 12) / innerWidth, innerWidth / 70).map(
          ([at, label]) => svg("text.chart-time", { x: x(at), y: HEIGHT - 6 }, label),
        ),
        series.map((each) => drawSeries(each, samples, x, y)),
        picked && [
          svg("path.chart-cursor", { d: `M${x(picked.at)} ${MARGIN.top}V${y(0)}` }),
          series.map(dot),
        ],
      ),
    );
    update(
      legend,
      picked && h("span.muted", format.clock(picked.at)),
      series.map((each) => swatch(each.colour, [each.label, h("b", reading(each))])),
    );
    plot.ariaLabel = `${title}: ${series.map((each) => `${each.label} ${reading(each)}`).join(", ")}`;
  }

  const observer = new ResizeObserver(draw);
  observer.observe(plot);
  signal.addEventListener("abort", () => observer.disconnect());
  return {
    element: h("section.card", h("header.card-header", h("h2", title), legend), plot),
    show(all, span) {
      spanMs = span;
      samples = all.filter((each) => each.at >= all.at(-1).at - span);
      draw();
    },
  };
}
