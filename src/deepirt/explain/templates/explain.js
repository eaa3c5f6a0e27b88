"use strict";
// Ids and names reach the page only as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

function draw(parent, tag, attributes, text) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (text !== undefined) node.textContent = text;
  parent.append(node);
  return node;
}

function colour(share) {
  const depth = Math.min(1, Math.abs(2 * share - 1));
  const end = share < 0.5 ? [214, 96, 77] : [67, 147, 195];
  return `rgb(${end.map((value) => Math.round(247 + depth * (value - 247)))})`;
}

function showStudent() {
  const student = data.students[byId("student").value];
  const steps = student.correct.length, left = 250, row = 24;
  const cell = Math.min(28, 730 / steps), panel = row * student.skills.length + 62;
  byId("trajectory").replaceChildren();
  const box = { viewBox: `0 0 990 ${panel * student.panels.length}`, "font-size": 13 };
  const svg = draw(byId("trajectory"), "svg", { ...box, style: "min-width: 44rem" });
  student.panels.forEach(([name, rows], n) => {
    const top = n * panel + 30, isAbility = name === "ability";
    const spell = (value) => (isAbility ? (value / 100).toFixed(2) : `${value}%`);
    draw(svg, "text", { x: left, y: top - 10, "font-weight": "bold" }, data.titles[name]);
    (isAbility ? ["−3", "−1.5", "0", "1.5", "3"] : ["0%", "25%", "50%", "75%", "100%"]).forEach((text, k) => {
      draw(svg, "rect", { x: 760 + 44 * k, y: top - 24, width: 44, height: 18, fill: colour(k / 4) });
      draw(svg, "text", { x: 782 + 44 * k, y: top - 11, "text-anchor": "middle", "font-size": 11 }, text);
    });
    rows.forEach((values, k) => {
      const y = top + k * row, skill = student.skills[k];
      const label = draw(svg, "text", { x: left - 8, y: y + 16, "text-anchor": "end" }, skill);
      for (let kept = [...skill].slice(0, 60); label.getComputedTextLength() > left - 12; kept.pop()) {
        label.textContent = `${kept.join("")}…`;
      }
      draw(label, "title", {}, skill);
      values.forEach((value, t) => {
        const fill = colour(isAbility ? 0.5 + value / 600 : value / 100);
        const rect = draw(svg, "rect", { x: left + t * cell, y, width: cell + 0.5, height: row - 1, fill });
        draw(rect, "title", {}, `${skill}, after answer ${student.first + t}: ${spell(value)}`);
      });
      for (const t of student.practised[k]) {
        const place = { cx: left + (t + 0.5) * cell, cy: y + row / 2, r: 4, "pointer-events": "none" };
        draw(svg, "circle", { ...place, stroke: "#111", fill: student.correct[t] ? "#111" : "#fff" });
      }
    });
    for (let t = 0; t < steps; t += steps > 15 ? 5 : 1) {
      const place = { x: left + (t + 0.5) * cell, y: top + rows.length * row + 14 };
      draw(svg, "text", { ...place, "text-anchor": "middle", "font-size": 11 }, student.first + t);
    }
  });
}

function pearson(pairs) {
  const mean = (k) => pairs.reduce((sum, pair) => sum + pair[k], 0) / pairs.length;
  const centre = [mean(0), mean(1)];
  const moment = (a, b) => pairs.reduce((sum, p) => sum + (p[a] - centre[a]) * (p[b] - centre[b]), 0);
  return pairs.length < 3 ? NaN : moment(0, 1) / Math.sqrt(moment(0, 0) * moment(1, 1));
}

function showPairs() {
  const chosen = [...byId("skill").selectedOptions].map((option) => Number(option.value));
  const all = !chosen.length || chosen.includes(-1);
  const points = data.points.filter((_, n) => all || data.pointSkills[n].some((k) => chosen.includes(k)));
  const size = 150, side = size * data.sources.length, middle = { "text-anchor": "middle" };
  const ranges = data.sources.map((_, k) => {
    const values = points.map((point) => point[k]).filter((value) => value !== null);
    return values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
  });
  const scale = (k, value) => 12 + ((size - 24) * (value - ranges[k][0])) / (ranges[k][1] - ranges[k][0] || 1);
  byId("counted").textContent = `${points.length} dots`;
  byId("pairs").replaceChildren();
  const svg = draw(byId("pairs"), "svg", { viewBox: `0 0 ${side} ${side}` });
  data.sources.forEach((name, i) => data.sources.forEach((other, j) => {
    const x = j * size, y = i * size, centre = { x: x + size / 2, y: y + size / 2, ...middle };
    const pairs = points.map((p) => [p[j], p[i]]).filter((pair) => !pair.includes(null));
    const frame = { x: x + 3, y: y + 3, width: size - 6, height: size - 6, stroke: "#d9dee3" };
    draw(svg, "rect", { ...frame, fill: i === j ? "#f3f5f7" : "#fff" });
    if (i === j) {
      draw(svg, "text", { ...centre, "font-weight": "bold" }, name);
      const span = ranges[i].map((end) => end.toFixed(2)).join(" to ");
      draw(svg, "text", { ...centre, dy: 20, "font-size": 11, fill: "#52606d" }, span);
    } else if (i > j) {
      const r = pearson(pairs);
      draw(svg, "text", { ...centre, "font-size": 20 }, Number.isFinite(r) ? `r = ${r.toFixed(2)}` : "–");
      draw(svg, "text", { ...centre, dy: 20, "font-size": 11, fill: "#52606d" }, `${other} and ${name}`);
    } else {
      const d = pairs.map(([a, b]) => `M${x + scale(j, a)} ${y + size - scale(i, b)}h0`).join("");
      const width = pairs.length > 400 ? 1.6 : 4;
      draw(svg, "path", { d, stroke: "#2166ac", "stroke-width": width, "stroke-linecap": "round", opacity: 0.6 });
    }
  }));
}

data.students.forEach((student, n) => byId("student").add(new Option(student.id, n)));
byId("student").value = data.first;
byId("student").addEventListener("change", showStudent);
showStudent();
if (byId("pairs")) {
  byId("skill").add(new Option("All skills", -1, true, true));
  data.skills.forEach((skill, n) => byId("skill").add(new Option(skill, n)));
  byId("choose").hidden = !data.skills.length;
  byId("skill").addEventListener("change", showPairs);
  showPairs();
}
