// Charts in SVG. Text only ever goes in through textContent, so a user's text stays text.

const WIDTH = 560;
const HEIGHT = 290;
const PLOT = { left: 58, right: WIDTH - 12, top: 8, bottom: HEIGHT - 42 };
const TICKS_WANTED = 6;
const MARGIN_SHARE = 0.05;

function add(parent, tag, text) {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text ?? "";
  return child;
}

function addShape(parent, tag, attributes, text) {
  const child = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) {
    child.setAttribute(name, value);
  }
  child.textContent = text ?? "";
  return child;
}

// Four significant digits, but no more than three decimals of a value that is not tiny.
function shown(value, unit) {
  if (value === null || value === undefined) {
    return "–";
  }
  const size = Math.abs(value);
  const rounded = size >= 1000 ? Math.round(value) : Number(value.toPrecision(size < 1 ? 3 : 4));
  const text = String(rounded).replace("-", "−");
  if (!unit) {
    return text;
  }
  return unit === "°" ? text + unit : `${text} ${unit}`;
}

function axisTitle(axis) {
  return axis.unit ? `${axis.title}, ${axis.unit}` : axis.title;
}

function linearTicks(low, high, areWhole) {
  const rough = (high - low) / TICKS_WANTED;
  const decade = 10 ** Math.floor(Math.log10(rough));
  let step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= 0.8 * rough);
  if (areWhole) {
    step = Math.max(step, 1);
  }
  const ticks = [];
  for (let count = Math.ceil(low / step); count * step <= high; count++) {
    ticks.push(Number((count * step).toPrecision(12)));
  }
  return ticks;
}

function logTicks(low, high) {
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) {
    ticks.push(...[1, 2, 5].map((factor) => Number((factor * 10 ** power).toPrecision(12))));
  }
  return ticks.filter((tick) => tick >= low && tick <= high);
}

// Maps an axis's values to pixels, from `start` to `end`.
function makeScale(axis, values, start, end) {
  const warp = axis.isLog ? Math.log10 : (value) => value;
  const warped = (axis.range ?? values).map(warp).filter(Number.isFinite);
  let low = Math.min(...warped);
  let high = Math.max(...warped);
  if (!axis.range) {
    const margin = MARGIN_SHARE * (high - low || Math.abs(high) || 1);
    low -= margin;
    high += margin;
  }
  return {
    pixel: (value) => start + ((warp(value) - low) / (high - low)) * (end - start),
    ticks: axis.isLog ? logTicks(10 ** low, 10 ** high) : linearTicks(low, high, axis.isWhole),
  };
}

// The series' points that have a place on the axes.
function visiblePoints(series, chart) {
  const [first, last] = chart.x.range ?? [-Infinity, Infinity];
  const points = series.x.map((x, index) => {
    return { x, y: series.y[index], sd: series.sd?.[index] ?? 0, index, series };
  });
  return points.filter((point) => {
    const isKnown = point.x !== null && point.y !== null;
    return isKnown && point.x >= first && point.x <= last && (!chart.y.isLog || point.y > 0);
  });
}

function drawAxes(svg, chart, xScale, yScale) {
  for (const tick of xScale.ticks) {
    const x = xScale.pixel(tick);
    addShape(svg, "line", { class: "grid", x1: x, x2: x, y1: PLOT.top, y2: PLOT.bottom });
    const place = { x, y: PLOT.bottom + 16, "text-anchor": "middle" };
    addShape(svg, "text", place, String(tick).replace("-", "−"));
  }
  for (const tick of yScale.ticks) {
    const y = yScale.pixel(tick);
    addShape(svg, "line", { class: "grid", x1: PLOT.left, x2: PLOT.right, y1: y, y2: y });
    const place = { x: PLOT.left - 6, y: y + 4, "text-anchor": "end" };
    addShape(svg, "text", place, String(tick).replace("-", "−"));
  }
  const below = { x: (PLOT.left + PLOT.right) / 2, y: HEIGHT - 6, "text-anchor": "middle" };
  addShape(svg, "text", below, axisTitle(chart.x));
  const turned = `translate(13 ${(PLOT.top + PLOT.bottom) / 2}) rotate(-90)`;
  addShape(svg, "text", { transform: turned, "text-anchor": "middle" }, axisTitle(chart.y));

  for (const limit of chart.limits ?? []) {
    const y = yScale.pixel(limit);
    if (y >= PLOT.top && y <= PLOT.bottom) {
      addShape(svg, "line", { class: "limit", x1: PLOT.left, x2: PLOT.right, y1: y, y2: y });
    }
  }
}

function drawSeries(svg, series, points, xScale, yScale) {
  const at = (x, y) => `${xScale.pixel(x).toFixed(1)},${yScale.pixel(y).toFixed(1)}`;
  const places = points.map((point) => at(point.x, point.y));
  if (series.dotSize) {
    // A line of no length with round caps is a dot, so that one path holds them all.
    const d = places.map((place) => `M${place}h0`).join("");
    addShape(svg, "path", { class: "dots", d, stroke: series.colour, "stroke-width": series.dotSize });
    return;
  }
  if (series.sd) {
    const above = points.map((point) => at(point.x, point.y + point.sd));
    const below = points.map((point) => at(point.x, point.y - point.sd)).reverse();
    const outline = [...above, ...below].join(" ");
    addShape(svg, "polygon", { class: "band", points: outline, fill: series.colour });
  }
  addShape(svg, "polyline", { class: "line", points: places.join(" "), stroke: series.colour });
}

function describe(point, chart) {
  if (chart.describe) {
    return chart.describe(point.index);
  }
  const values = chart.series.map((series) => {
    const scatter = series.sd ? ` ± ${shown(series.sd[point.index])}` : "";
    const value = `${shown(series.y[point.index])}${scatter} ${chart.y.unit}`;
    return series.name ? `${series.name} ${value}` : value;
  });
  return `${chart.x.title} ${shown(point.x, chart.x.unit)}: ${values.join(", ")}`;
}

// Shows the values of the point under the pointer, or of the one reached with the arrow keys.
function addReadout(svg, readout, chart, points, xScale, yScale) {
  const ring = addShape(svg, "circle", { class: "ring", r: 5, visibility: "hidden" });
  let current = 0;

  function show(position) {
    current = Math.min(Math.max(position, 0), points.length - 1);
    ring.setAttribute("cx", xScale.pixel(points[current].x));
    ring.setAttribute("cy", yScale.pixel(points[current].y));
    ring.setAttribute("visibility", "visible");
    readout.textContent = describe(points[current], chart);
  }

  function showNearest(event) {
    const toChart = svg.getScreenCTM().inverse();
    const pointer = new DOMPoint(event.clientX, event.clientY).matrixTransform(toChart);
    const distances = points.map((point) => {
      const height = chart.isPlane ? yScale.pixel(point.y) - pointer.y : 0;
      return Math.hypot(xScale.pixel(point.x) - pointer.x, height);
    });
    show(distances.indexOf(Math.min(...distances)));
  }

  svg.addEventListener("pointermove", showNearest);
  svg.addEventListener("click", (event) => {
    showNearest(event);
    chart.onPick?.(points[current].index);
  });
  svg.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) {
      show(current + step);
      event.preventDefault();
    }
  });
}

// Adds a chart, unless it would be empty. `chart` has:
//   id, title
//   x, y      the axes: title, unit, and perhaps range, isLog or isWhole
//   series    each with arrays x and y, a colour, and perhaps sd, name or dotSize
//   limits    values of y to mark with a dashed line
//   chosen    the index of a point to circle
//   isPlane   the readout follows the pointer in both directions, and not only along x
//   describe, onPick   called with a point's index, for the readout and on a click
function addChart(parent, chart) {
  const pointsBySeries = chart.series.map((series) => visiblePoints(series, chart));
  const points = pointsBySeries.flat();
  if (points.length === 0) {
    return;
  }
  const heights = points.flatMap((point) => [point.y - point.sd, point.y + point.sd]);
  const xScale = makeScale(chart.x, points.map((point) => point.x), PLOT.left, PLOT.right);
  const yScale = makeScale(chart.y, heights, PLOT.bottom, PLOT.top);

  const figure = add(parent, "figure");
  figure.id = chart.id;
  add(figure, "figcaption", chart.title);
  const svg = addShape(figure, "svg", {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    tabindex: 0,
    role: "img",
    "aria-label": chart.title,
  });
  drawAxes(svg, chart, xScale, yScale);
  chart.series.forEach((series, number) => {
    drawSeries(svg, series, pointsBySeries[number], xScale, yScale);
  });
  const chosen = points.find((point) => point.index === chart.chosen);
  if (chosen) {
    const centre = { cx: xScale.pixel(chosen.x), cy: yScale.pixel(chosen.y) };
    addShape(svg, "circle", { class: "ring chosen", r: 8, ...centre });
  }
  addReadout(svg, add(figure, "output"), chart, pointsBySeries.at(-1), xScale, yScale);
}
