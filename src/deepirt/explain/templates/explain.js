// The model's sections: trajectories, accuracy, the difficulties' pairs plot, and its own tables.
const model = JSON.parse(byId("data").textContent);

// Figure 4 of the paper.

const traces = await unpack(model.trajectories.arrays);
const traced = new Map();
let tracedCells = 0;
for (const student of records(model.trajectories.students)) {
  traced.set(student.id, { ...student, start: tracedCells });
  tracedCells += student.steps * student.skills.length;
}

function strip(student, panel, row) {
  const skill = model.trajectories.skills[student.skills[row]];
  const steps = element("div", { class: "steps", style: `--steps: ${student.steps}`, role: "group", "aria-label": skill });
  for (let step = 0; step < student.steps; step++) {
    const at = student.start + row * student.steps + step;
    const value = traces[panel][at];
    const spelled = panel === "ability" ? decimals(1)(value / 10) : inPercent(value);
    const result = ["", " (wrong)", " (right)"][traces.marks[at]];
    const attributes = {
      style: tint(panel === "ability" ? 0.5 + value / 60 : value / 100),
      tabindex: step === student.steps - 1 ? 0 : -1,
      "data-says": `${skill}, after answer ${student.first + step}${result}: ${spelled}`,
    };
    steps.append(element("span", attributes, ["", "○", "●"][traces.marks[at]]));
  }
  return element("div", { class: "strip" }, element("span", {}, skill), steps);
}

studentListeners.push((chosen) => {
  const student = traced.get(chosen.student);
  byId("untraced").hidden = Boolean(student);
  byId("trajectory").replaceChildren();
  if (!student) return;
  const span = `answers ${student.first} to ${student.first + student.steps - 1}`;
  for (const [panel, title] of model.trajectories.panels) {
    const strips = student.skills.map((_, row) => strip(student, panel, row));
    byId("trajectory").append(element("h4", {}, `${title}, ${span}`), ...strips);
  }
});

byId("trajectory").addEventListener("keydown", (event) => {
  const next = { ArrowLeft: event.target.previousSibling, ArrowRight: event.target.nextSibling };
  next[event.key]?.focus();
});

// Figure 3 of the paper.

function pearson(points) {
  const mean = (key) => points.reduce((sum, point) => sum + point[key], 0) / points.length;
  const centre = { x: mean("x"), y: mean("y") };
  const moment = (a, b) => points.reduce((sum, p) => sum + (p[a] - centre[a]) * (p[b] - centre[b]), 0);
  return points.length < 3 ? NaN : moment("x", "y") / Math.sqrt(moment("x", "x") * moment("y", "y"));
}

function showPairs() {
  const chosen = [...byId("pairs-skill").selectedOptions].map((option) => option.value);
  const all = !chosen.length || chosen.includes("");
  const kept = [...model.points.keys()].filter((n) => all || model.pointSkills[n].some((k) => chosen.includes(String(k))));
  byId("counted").textContent = counted(kept.length, "dot");
  for (const canvas of byId("pairs").querySelectorAll("canvas")) Chart.getChart(canvas).destroy();
  byId("pairs").replaceChildren();
  for (let y = 1; y < model.sources.length; y++) {
    for (let x = 0; x < y; x++) showPair(x, y, kept);
  }
}

function showPair(x, y, kept) {
  const points = kept
    .map((n) => ({ x: model.points[n][x], y: model.points[n][y], name: model.pointNames[n] }))
    .filter((point) => point.x !== null && point.y !== null);
  const r = pearson(points);
  const box = element("div", { class: "chart" });
  const caption = element("figcaption", {}, Number.isFinite(r) ? `r = ${decimals(2)(r)}` : "–");
  byId("pairs").append(element("figure", {}, caption, box));
  const ticks = { maxTicksLimit: 6, maxRotation: 0 };
  drawChart(box, `${model.sources[y]} against ${model.sources[x]}`, {
    type: "scatter",
    datasets: [series("", points, `${BLUE}99`, { pointRadius: points.length > 400 ? 1 : 2, borderWidth: 0 })],
    x: axis(model.sources[x], { ticks, bounds: "data" }),
    y: axis(model.sources[y], { ticks, bounds: "data" }),
    plugins: { tooltip: { callbacks: { label: (point) => point.raw.name } } },
  });
}

// Accuracy, and the model's own tables.

function showCalibration() {
  const bins = records(model.calibration);
  const most = Math.max(...model.calibration.answers);
  const dots = bins.map((bin) => ({ x: 100 * bin.predicted, y: 100 * bin.observed, answers: bin.answers }));
  const label = ({ raw }) => `${raw.x.toFixed(0)}% predicted, ${raw.y.toFixed(0)}% right, of ${counted(raw.answers, "answer")}`;
  const diagonal = series("", [{ x: 0, y: 0 }, { x: 100, y: 100 }], GREY, { showLine: true, borderWidth: 1, pointRadius: 0 });
  drawChart(byId("calibration"), dots.map((raw) => label({ raw })).join("; "), {
    type: "scatter",
    datasets: [series("", dots, BLUE, { pointRadius: bins.map((bin) => 2 + 6 * Math.sqrt(bin.answers / most)) }), diagonal],
    x: axis("Predicted chance, %", { min: 0, max: 100 }),
    y: axis("% right", { min: 0, max: 100 }),
    plugins: { legend: { display: false }, tooltip: { filter: (point) => point.datasetIndex === 0, callbacks: { label } } },
  });
}

function showAccuracy() {
  const { rows } = model.listings.accuracy_by_history;
  drawChart(byId("by-history"), "Accuracy and AUC by the number of earlier answers", {
    labels: rows["earlier answers"],
    datasets: [series("Accuracy", rows.accuracy.map((value) => value / 100), BLUE), series("AUC", rows.AUC, ORANGE)],
    x: axis("Earlier answers by the student"),
    y: {},
    interaction: { mode: "index", intersect: false },
  });
}

function showListing(name, { rows, titles, styles }) {
  const spellings = { percent: inPercent, count: grouped, number: decimals(2) };
  const columns = titles.map((key, place) => {
    const title = key[0].toUpperCase() + key.slice(1);
    if (place === 0) return nameColumn(title, (row) => row[key]);
    if (styles[place] === "words") return wordsColumn(title, (row) => row[key]);
    return figureColumn(title, key, spellings[styles[place]]);
  });
  new Listing(`${name}-listing`, columns, records(rows));
}

if (byId("pairs")) offer("pairs-skill", model.skills, showPairs);
setTimeout(showCalibration);
setTimeout(showAccuracy);
if (byId("pairs")) whenNear("difficulty", showPairs);
for (const [name, listing] of Object.entries(model.listings)) showListing(name, listing);
