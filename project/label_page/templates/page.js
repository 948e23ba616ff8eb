// The page: the campaign's maps and table, and the curves of the run that is picked.

const BLUE = "#0072b2";
const RED = "#d55e00";
const GREEN = "#009e73";
// The means that the table shows.
const TABLE_DECIMALS = { rpm: 0, imep_bar: 2, ca50: 1, peak_bar: 1, max_rise_bar_deg: 2, knock_bar: 2 };

const byId = (id) => document.getElementById(id);
const campaign = JSON.parse(byId("campaign").textContent);
// A row of runs.csv: one cylinder in one run.
const runs = campaign.runs;
const quantities = campaign.quantities;
const files = [...new Set(runs.map((run) => run.file))];
const cylinders = [...new Set(runs.map((run) => run.cylinder))];
const hasCylinders = cylinders.length > 1;
let picked = 0;

function runName(run) {
  return hasCylinders ? `${run.file}, cylinder ${run.cylinder}` : run.file;
}

function percent(share) {
  return share === null ? "–" : `${(100 * share).toFixed(1).replace("-", "−")} %`;
}

// With the same decimals all the way down.
function inColumn(value, name) {
  return value === null ? "–" : value.toFixed(TABLE_DECIMALS[name]).replace("-", "−");
}

function addMap(id, title, xName, yName) {
  const meansOf = (name) => runs.map((run) => run[name]);
  const runNumbers = runs.map((run) => files.indexOf(run.file) + 1);
  const describe = (index) => {
    const means = [xName, yName].filter((name) => name in quantities);
    const values = means.map((name) => shown(runs[index][name], quantities[name].unit));
    return `${runName(runs[index])}: ${values.join(", ")}`;
  };
  addChart(byId("maps"), {
    id,
    title,
    x: quantities[xName] ?? { title: "Run", isWhole: true },
    y: quantities[yName],
    series: [{ x: xName ? meansOf(xName) : runNumbers, y: meansOf(yName), colour: BLUE, dotSize: 8 }],
    chosen: picked,
    isPlane: true,
    describe,
    onPick: pick,
  });
}

function drawMaps() {
  byId("maps").replaceChildren();
  if (quantities.rpm && quantities.imep_bar) {
    addMap("map", "Speed and load", "rpm", "imep_bar");
  } else if (quantities.imep_bar) {
    addMap("map", "Load", null, "imep_bar");
  } else if (quantities.rpm) {
    addMap("map", "Speed", null, "rpm");
  }
  if (quantities.ca50 && quantities.imep_bar) {
    addMap("phasing", "Phasing and load", "ca50", "imep_bar");
  }
}

function drawTable() {
  const columns = [
    ["Run", runName],
    ["Cycles", (run) => run.cycles],
    ["Excluded", (run) => run.excluded_cycles],
  ];
  if (quantities.ca50 || quantities.imep_bar) {
    columns.push(["Misfires", (run) => run.misfires]);
  }
  for (const name of Object.keys(TABLE_DECIMALS).filter((name) => name in quantities)) {
    columns.push([axisTitle(quantities[name]), (run) => inColumn(run[name], name)]);
  }
  if (quantities.imep_bar) {
    columns.push(["COV of IMEP", (run) => percent(run.cov_imep)]);
  }

  const headings = add(add(byId("runs"), "thead"), "tr");
  columns.forEach(([heading]) => add(headings, "th", heading));
  const body = add(byId("runs"), "tbody");
  runs.forEach((run, index) => {
    const row = add(body, "tr");
    columns.forEach(([, cell]) => add(row, "td", cell(run)));
    row.addEventListener("click", () => pick(index));
  });
}

function drawFigures(run, details) {
  const figures = [["Cycles", run.cycles]];
  for (const [name, count] of details.classes) {
    figures.push([`Labelled ${name}`, count]);
  }
  for (const [name, quantity] of Object.entries(quantities)) {
    figures.push([quantity.title, shown(run[name], quantity.unit)]);
  }
  if (quantities.imep_bar) {
    figures.push(["COV of IMEP", percent(run.cov_imep)]);
    figures.push(["Lowest normalised IMEP", percent(run.lnv_imep)]);
  }
  byId("figures").replaceChildren();
  for (const [title, value] of figures) {
    const pair = add(byId("figures"), "div");
    add(pair, "dt", title);
    add(pair, "dd", value);
  }
  byId("remarks").replaceChildren();
  details.remarks.forEach((remark) => add(byId("remarks"), "li", remark));
}

function angleAxis(curves) {
  const halfCycle = -curves.angle_deg[0];
  const [first, last] = byId("angles").value.split(",").map(Number);
  const range = [Math.max(first, -halfCycle), Math.min(last, halfCycle)];
  return { title: "Angle after TDC", unit: "°", range };
}

function drawPressure(curves) {
  const addCurve = (id, title, unit, mean, sd, colour) => {
    addChart(byId("curves"), {
      id,
      title,
      x: angleAxis(curves),
      y: { title, unit },
      series: [{ x: curves.angle_deg, y: curves[mean], sd: curves[sd], colour }],
    });
  };
  addCurve("pressure", "Cylinder pressure", "bar", "pressure_bar", "pressure_sd_bar", BLUE);
  addChart(byId("curves"), {
    id: "pv",
    title: "Log p–V diagram",
    x: { title: "Volume", unit: "cm³", isLog: true },
    y: { title: "Cylinder pressure", unit: "bar", isLog: true },
    series: [{ x: curves.volume_cm3, y: curves.pressure_bar, colour: BLUE }],
    isPlane: true,
    describe: (index) => {
      const volume = shown(curves.volume_cm3[index], "cm³");
      const pressure = shown(curves.pressure_bar[index], "bar");
      return `Angle after TDC ${shown(curves.angle_deg[index], "°")}: ${volume}, ${pressure}`;
    },
  });
  addCurve("rate", "Heat release rate", "J/°", "heat_rate_j_deg", "heat_rate_sd_j_deg", RED);
  addCurve("heat", "Cumulative heat release", "J", "heat_j", "heat_sd_j", RED);
}

function drawCycles(cycles) {
  for (const name of Object.keys(cycles).filter((name) => name !== "cycle")) {
    addChart(byId("curves"), {
      id: `cycles-${name}`,
      title: `${quantities[name].title}, cycle by cycle`,
      x: { title: "Cycle", isWhole: true },
      y: quantities[name],
      series: [{ x: cycles.cycle, y: cycles[name], colour: BLUE, dotSize: 5 }],
      limits: name === "ca50" ? campaign.limits : [],
    });
  }
}

function drawVibration(curves) {
  for (const channel of campaign.channels.filter(({ heading }) => curves[`${heading}_rms`])) {
    const x = curves.angle_deg;
    addChart(byId("curves"), {
      id: channel.heading,
      title: "Vibration: its mean (green) and RMS (red)",
      x: angleAxis(curves),
      y: { title: channel.name, unit: channel.unit },
      series: [
        { name: "mean", x, y: curves[`${channel.heading}_mean`], colour: GREEN },
        { name: "RMS", x, y: curves[`${channel.heading}_rms`], colour: RED },
      ],
    });
  }
}

function pick(index) {
  picked = index;
  const run = runs[index];
  const details = JSON.parse(byId(`details-${index}`).textContent);
  byId("run").selectedIndex = files.indexOf(run.file);
  byId("cylinder").selectedIndex = cylinders.indexOf(run.cylinder);
  byId("runs").querySelector(".picked")?.classList.remove("picked");
  byId("runs").tBodies[0].rows[index].classList.add("picked");

  drawMaps();
  drawFigures(run, details);
  byId("curves").replaceChildren();
  if (details.curves.pressure_bar) {
    drawPressure(details.curves);
  }
  drawCycles(details.cycles);
  drawVibration(details.curves);
}

// Picks the run so many after the one in the list, and keeps the cylinder.
function pickListed(step) {
  const file = files[(byId("run").selectedIndex + step + files.length) % files.length];
  const cylinder = cylinders[byId("cylinder").selectedIndex];
  pick(runs.findIndex((run) => run.file === file && run.cylinder === cylinder));
}

files.forEach((file) => add(byId("run"), "option", file));
cylinders.forEach((cylinder) => add(byId("cylinder"), "option", cylinder));
byId("cylinder-choice").hidden = !hasCylinders;
for (const id of ["run", "cylinder", "angles"]) {
  byId(id).addEventListener("change", () => pickListed(0));
}
byId("previous").addEventListener("click", () => pickListed(-1));
byId("next").addEventListener("click", () => pickListed(1));
drawTable();
pick(0);
