// Draws each [data-chart] with uPlot. A click on a point opens the calls of its stretch of time.
"use strict";
(() => {
  const HEIGHT = 170, HOUR = 3600, DAY = 86400;
  const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
  const FORMATS = {
    calls: compact,
    errors: (value) => `${+value.toFixed(1)}%`,
    latency: (ms) => (ms < 1000 ? `${compact(ms)} ms` : `${compact(ms / 1000)} s`),
  };
  const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" }, DATE = { month: "short", day: "numeric" };
  const inWords = (seconds, parts) => new Date(seconds * 1000).toLocaleString(undefined, parts);
  const token = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
  const made = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const drawn = new WeakMap();

  function legendOf({ kind, series, times, step }) {
    const element = made("div", { className: "legend" }), time = made("time");
    const values = series.map(([label, colour]) => {
      const entry = made("span"), swatch = made("i"), value = made("span");
      swatch.style.background = `var(--${colour})`;
      entry.append(swatch, made("span", { className: "label", textContent: label }), value);
      element.append(entry);
      return value;
    });
    element.append(time);
    const show = ({ cursor: { idx } }) => {
      time.textContent = idx == null ? "" : inWords(times[idx], step < HOUR ? CLOCK : { ...DATE, ...CLOCK });
      series.forEach(([, , points], n) => { values[n].textContent = idx == null ? "" : points[idx] == null ? "—" : FORMATS[kind](points[idx]); });
    };
    return { element, show };
  }

  // Bars are stacked by drawing running totals, the tallest first.
  function bars({ series, times }) {
    let sums = times.map(() => 0);
    const paths = uPlot.paths.bars({ size: [0.75, 40] });
    return series.map(([, colour, points]) => {
      sums = sums.map((sum, n) => sum + points[n]);
      return { points: sums, style: { fill: token(colour), width: 0, paths, points: { show: false } } };
    }).reverse();
  }

  // A value between two gaps has no line, so it gets a dot.
  function lines({ series }) {
    return series.map(([, colour, points]) => {
      const alone = points.flatMap((value, n) => (value != null && points[n - 1] == null && points[n + 1] == null ? [n] : []));
      return { points, style: { stroke: token(colour), width: 1.75, points: { show: false, filter: () => alone, size: 5, fill: token(colour) } } };
    });
  }

  function draw(figure, again) {
    const holder = figure.querySelector("[data-keep]"), earlier = drawn.get(figure);
    const key = `${holder.clientWidth} ${figure.dataset.chart}`;
    if (earlier?.key === key && !again) return;
    earlier?.plot.destroy();
    const chart = JSON.parse(figure.dataset.chart), { kind, times, step } = chart;
    const layers = kind === "calls" ? bars(chart) : lines(chart), legend = legendOf(chart);
    const axis = { stroke: token("muted"), font: `11px ${token("sans")}`, ticks: { show: false } };
    holder.replaceChildren(legend.element);
    const plot = new uPlot({
      width: holder.clientWidth,
      height: HEIGHT,
      padding: [8, 14, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      hooks: { setCursor: [legend.show] },
      scales: {
        x: { range: [times[0] - step / 2, times.at(-1) + step / 2] },
        y: { range: (_, __, most) => [0, Math.max(most * 1.1, 1)] },
      },
      axes: [
        { ...axis, size: 28, space: 56, grid: { show: false }, values: (_, ticks, __, ___, gap) => ticks.map((tick) => inWords(tick, gap < DAY ? CLOCK : DATE)) },
        { ...axis, size: kind === "latency" ? 50 : 40, gap: 4, grid: { stroke: token("line"), width: 1 }, values: (_, ticks) => ticks.map((tick) => (kind === "calls" && tick % 1 ? "" : FORMATS[kind](tick))) },
      ],
      series: [{}, ...layers.map((layer) => layer.style)],
    }, [times, ...layers.map((layer) => layer.points)], holder);
    plot.over.addEventListener("click", (event) => {
      const start = times[plot.posToIdx(event.offsetX)], url = new URL(chart.link, location);
      url.searchParams.set("since", new Date(start * 1000).toISOString());
      url.searchParams.set("until", new Date((start + step) * 1000).toISOString());
      location.assign(url);
    });
    drawn.set(figure, { key, plot });
  }

  const drawAll = (again) => document.querySelectorAll("[data-chart]").forEach((figure) => draw(figure, again));
  new ResizeObserver(() => requestAnimationFrame(() => drawAll())).observe(document.getElementById("main"));
  document.addEventListener("htmx:after:swap", () => drawAll());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawAll(true));
})();
