// A chart over time: lines, or stacked bars.
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { t } from "../lib/i18n.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/preact.js";

const HEIGHT = 190;
// A canvas does not follow the colour scheme, so these show on light and on dark.
const COLOURS = {
  blue: "#5b78ec",
  teal: "#27b0b8",
  green: "#34a46f",
  amber: "#e0a030",
  red: "#e05a55",
};
const AXIS = {
  stroke: "#7d8491",
  font: "11px Inter, system-ui, sans-serif",
  ticks: { show: false },
};
const WHOLE_STEPS = Array.from({ length: 12 }, (_, power) =>
  [1, 2, 5].map((n) => n * 10 ** power),
).flat();

/** Each of `series` is `{label, colour, values}`, with a value or null for each of `times`. */
export function Chart({ title, empty = t("No turns in this period."), children, ...chart }) {
  const { times, series, format, stamp, bars } = chart;
  const [pointed, setPointed] = useState(null);
  const filled = series.some(({ values }) =>
    values.some((value) => (bars ? value : value !== null)),
  );
  const entry = ({ label, colour, values }) => html`
    <span>
      <i style=${{ background: COLOURS[colour] }} />
      ${label}${
        pointed !== null &&
        html`
          <b>${format(values[pointed])}</b>
        `
      }
    </span>
  `;
  return html`
    <section class="chart card padded" aria-label=${title}>
      <div class="row spread">
        <h3>${title}</h3>
        <small>${times[pointed] && stamp(times[pointed])}</small>
      </div>
      ${
        filled
          ? html`
              <${Plot} chart=${chart} title=${title} onPoint=${setPointed} />
              <div class="legend">${series.map(entry)}</div>
            `
          : html`
              <p class="blank muted">${empty}</p>
            `
      }
      ${children}
    </section>
  `;
}

function Plot({ chart, title, onPoint }) {
  const box = useRef();
  useLayoutEffect(() => {
    const element = box.current;
    const size = () => ({ width: element.clientWidth, height: HEIGHT });
    const hooks = { setCursor: [({ cursor }) => onPoint(cursor.idx ?? null)] };
    const { data, ...options } = plotOf(chart);
    const plot = new uPlot({ ...options, ...size(), hooks }, data, element);
    const resizing = new ResizeObserver(() => plot.setSize(size()));
    resizing.observe(element);
    return () => {
      resizing.disconnect();
      plot.destroy();
    };
  }, [chart.series]);
  return html`
    <div class="plot" role="img" aria-label=${title} ref=${box}></div>
  `;
}

function plotOf({ times, step, tick, series, format, bars, whole }) {
  const drawn = bars ? stacked(series) : series;
  const shape = (colour) =>
    bars
      ? {
          fill: colour,
          width: 0,
          paths: uPlot.paths.bars({ size: [0.7, 40] }),
          points: { show: false },
        }
      : { stroke: colour, width: 2, points: { show: true, size: 5, fill: colour } };
  const everyFew = ({ width }) => {
    const stride = Math.ceil(times.length / Math.max(1, Math.floor(width / 100)));
    return times.filter((_, index) => (times.length - 1 - index) % stride === 0);
  };
  return {
    data: [times, ...drawn.map(({ values }) => values)],
    series: [{}, ...drawn.map(({ colour }) => shape(COLOURS[colour]))],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false } },
    scales: {
      x: { time: false, range: [times[0] - step / 2, times.at(-1) + step / 2] },
      y: { range: (_, __, most) => [0, most * 1.1 || 1] },
    },
    axes: [
      {
        ...AXIS,
        size: 28,
        grid: { show: false },
        splits: everyFew,
        values: (_, ticks) => ticks.map((at) => tick(at)),
      },
      {
        ...AXIS,
        size: 62,
        grid: { stroke: "#7d849126", width: 1 },
        values: (_, ticks) => ticks.map((value) => format(value)),
        ...(whole && { incrs: WHOLE_STEPS }),
      },
    ],
  };
}

/** Running totals, the tallest first, so that each is drawn over the one before. */
function stacked(series) {
  const total = (upTo, at) =>
    series.slice(0, upTo + 1).reduce((sum, { values }) => sum + values[at], 0);
  return series
    .map((each, upTo) => ({ ...each, values: each.values.map((_, at) => total(upTo, at)) }))
    .reverse();
}
