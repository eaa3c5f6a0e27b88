// The teacher's sections: students, the class, one student, skills and questions.
const data = JSON.parse(byId("class-data").textContent);
const students = records(data.students);
const skills = records(data.skills);
const items = records(data.items);
const cells = await unpack(data.cells);
const curves = await unpack(data.curves);
const histories = await unpack(data.history);
const nextSteps = JSON.parse(byId("next-steps")?.textContent ?? "null"); // only with a model
const UNIT = data.hasSkills ? "skill" : "question";
const THIN = 3; // answers; an estimate from fewer is marked
const PRINTED_CELLS = 30000;
const groups = [...new Set(students.map((student) => student.group))].filter(Boolean).sort();
const studentListeners = [];

cells.skill = new Uint16Array(cells.step.length);
for (let at = 0, skill = 0; at < cells.step.length; at++) {
  skill = (skill + cells.step[at]) % skills.length;
  cells.skill[at] = skill;
}

function cellAt(at) {
  return { skill: skills[cells.skill[at]], chance: cells.chance[at], answers: cells.answers[at], right: cells.right[at] };
}

/** Null where the student has not practised the skill. */
function cellOf(student, skill) {
  const start = cells.offsets[student.n];
  const at = cells.skill.subarray(start, cells.offsets[student.n + 1]).indexOf(skill.n);
  return at < 0 ? null : cellAt(start + at);
}

function weakestOf(student) {
  let lowest = Infinity;
  let first = null;
  let tied = 0;
  for (let at = cells.offsets[student.n]; at < cells.offsets[student.n + 1]; at++) {
    const chance = cells.chance[at];
    if (chance > lowest || skills[cells.skill[at]].untagged) continue;
    if (chance < lowest) {
      lowest = chance;
      first = skills[cells.skill[at]];
      tied = 0;
    } else {
      tied += 1;
    }
  }
  if (!first) return "";
  return `${first.skill} (${lowest}%${tied ? `, tied with ${grouped(tied)} more` : ""})`;
}

function link(kind, name) {
  return element("a", { href: `#${kind}=${encodeURIComponent(name)}` }, name);
}

const studentColumn = nameColumn("Student", (row) => row.student, (row) => link("student", row.student));
const notesOn = (student) => (student.below ? ["below average", ...student.flags] : student.flags);
const skillLink = (skill) => (data.hasSkills ? link("skill", skill.skill) : skill.skill);

// Students, weakest first.

const ranked = [...students].sort((a, b) => a.ability - b.ability);
const studentColumns = [studentColumn];
if (groups.length) studentColumns.push(wordsColumn("Group", (row) => row.group ?? ""));
studentColumns.push(
  figureColumn("Answers", "answers", grouped),
  figureColumn("Right", "share_right", inPercent),
  intervalColumn("Ability", "ability", decimals(2)),
);
if (data.hasSkills) {
  for (const student of students) student.weakest = weakestOf(student);
  studentColumns.push(wordsColumn("Weakest skill", (row) => row.weakest));
}
studentColumns.push(flagsColumn("Notes", notesOn));
const studentListing = new Listing("students-table", studentColumns, ranked);

function filterStudents() {
  const group = groups[byId("students-group").value];
  const onlyNoted = byId("students-noted").checked;
  studentListing.filter((row) => (!group || row.group === group) && (!onlyNoted || notesOn(row).length > 0));
}

// The class: students by skills, as many skills at a time as fit.

let classListing;
let firstSkill = 0;
let skillsAtOnce = 0;

function classCell(student, skill) {
  const cell = student.members ? averageOf(student.members, skill) : cellOf(student, skill);
  const where = `${student.student}, ${skill.skill}`;
  if (!cell) return element("span", { class: "value none", tabindex: 0, "data-says": `${where}: no evidence, as there are no answers` }, "·");
  const evidence = student.members ? `the average of ${counted(cell.students, "student")}` : `${cell.right} of ${counted(cell.answers, "answer")} right`;
  const isThin = data.hasSkills && cell.answers < THIN;
  const attributes = { class: isThin ? "value thin" : "value", style: tint(cell.chance / 100), tabindex: 0 };
  const says = `${where}: ${cell.chance}% (${evidence})`;
  return element("span", { ...attributes, "data-says": says }, `${cell.chance}${isThin ? "?" : ""}`);
}

function averageOf(members, skill) {
  if (members === students) return { chance: skill.average, students: skill.students };
  const found = members.map((student) => cellOf(student, skill)).filter(Boolean);
  if (!found.length) return null;
  const sum = found.reduce((total, cell) => total + cell.chance, 0);
  return { chance: Math.round(sum / found.length), students: found.length };
}

function classColumns(chosen) {
  const name = (row) => {
    if (row.members) return row.student;
    return element("span", {}, link("student", row.student), " ", element("small", {}, row.group ?? ""));
  };
  const skillColumn = (skill) => ({
    title: skill.skill,
    kind: "cell",
    value: (row) => cellOf(row, skill)?.chance ?? null,
    show: (row) => classCell(row, skill),
  });
  return [nameColumn("Student", (row) => row.student, name), ...chosen.map(skillColumn)];
}

/** Rows for everyone, and for the chosen group or, if they are few, each group. */
function averageRows() {
  const chosen = groups[byId("class-group").value];
  const named = chosen ? [chosen] : groups.length <= 12 ? groups : [];
  const ofGroup = (group) => ({ student: `Group ${group}`, members: students.filter((row) => row.group === group) });
  return [...named.map(ofGroup), { student: "Everyone", members: students }];
}

function printClass() {
  const rows = [...classListing.rows(), ...averageRows()];
  const width = data.hasSkills ? 10 : 15;
  if (rows.length * skills.length > PRINTED_CELLS) {
    const note = `Only the ${UNIT}s that were in view are printed. knowledge.csv has all ${grouped(skills.length)}.`;
    return [element("p", { class: "note" }, note), plainTable(classListing.columns, rows)];
  }
  const blocks = [];
  for (let at = 0; at < skills.length; at += width) blocks.push(plainTable(classColumns(skills.slice(at, at + width)), rows));
  return blocks;
}

function fittingSkills() {
  const width = byId("class-table").clientWidth;
  const longest = skills.reduce((most, skill) => Math.max(most, skill.skill.length), 0);
  const isPhone = width < 620; // as in class.css, the names then take more of the width
  const forWords = isPhone ? 76 : 90;
  const columnWidth = longest > 5 ? forWords : 38;
  return Math.max(1, Math.floor(((isPhone ? 0.64 : 0.8) * width) / columnWidth));
}

function showClass() {
  skillsAtOnce = fittingSkills();
  const chosen = skills.slice(firstSkill, firstSkill + skillsAtOnce);
  const old = classListing?.table;
  const rows = old ? old.rows({ order: "applied" }).data().toArray() : ranked;
  const search = old?.search() ?? "";
  const page = old?.page() ?? 0;
  classListing = new Listing("class-table", classColumns(chosen), rows, old?.page.len() ?? 25);
  classListing.forPrint = printClass;
  classListing.table.search(search);
  const group = groups[byId("class-group").value];
  classListing.filter((row) => !group || row.group === group);
  if (page < classListing.table.page.info().pages) classListing.table.page(page).draw("page");
  const table = classListing.table.table().node();
  table.createTFoot().replaceChildren(...plainRows(classListing.columns, averageRows()));

  byId("class-span").textContent = `${firstSkill + 1} to ${firstSkill + chosen.length} of ${counted(skills.length, UNIT)}`;
  byId("class-earlier").disabled = firstSkill === 0;
  byId("class-later").disabled = firstSkill + skillsAtOnce >= skills.length;
}

function showClassFrom(skill) {
  firstSkill = Math.max(0, skill);
  byId("class-skill").value = firstSkill;
  showClass();
}

// One student.

function showStudent(student) {
  byId("student-name").textContent = student.student;
  const spell = decimals(2);
  const interval = `${spell(student.ability_low)} to ${spell(student.ability_high)}`;
  byId("student-facts").textContent =
    (student.group ? `Group ${student.group}. ` : "") +
    `${counted(student.answers, "answer")}, ${student.share_right}% right. Ability ${spell(student.ability)} (${interval}).` +
    (student.weakest ? ` Weakest skill: ${student.weakest}.` : "");
  byId("student-notes").replaceChildren(shown(flagsColumn("", notesOn), student));
  byId("student-notes").hidden = !notesOn(student).length;

  const practised = [];
  for (let at = cells.offsets[student.n]; at < cells.offsets[student.n + 1]; at++) practised.push(cellAt(at));
  // Of equal results, the one that the class found easiest says most.
  practised.sort((a, b) => a.chance - b.chance || (data.hasSkills ? 0 : b.skill.average - a.skill.average));
  const columns = [
    nameColumn(data.hasSkills ? "Skill" : "Question", (row) => row.skill.skill, (row) => skillLink(row.skill)),
    { title: "Estimate", kind: "figure", value: (row) => row.chance, show: (row) => element("span", { style: `padding: 0 .3rem; ${tint(row.chance / 100)}` }, inPercent(row.chance)) },
    { title: "Right", kind: "figure", value: (row) => row.right / row.answers, show: (row) => `${row.right} of ${row.answers}` },
    { title: "Class", kind: "figure", value: (row) => row.skill.average, show: (row) => inPercent(row.skill.average) },
  ];
  new Listing("student-table", columns, practised);
  const untried = skills.length - practised.length;
  byId("student-untried").textContent = untried ? `No evidence on ${counted(untried, `other ${UNIT}`)}.` : "";
  if (nextSteps) showNextSteps(student);
  showHistory(student);
  for (const listener of studentListeners) listener(student);
}

function showNextSteps(student) {
  const rows = records(nextSteps.rows).filter((row) => row.student === student.student);
  let note = `On ${UNIT}s not yet mastered, with a chance of a right answer as near 70% as there is.`;
  if (!rows.length) note = `They have mastered every ${UNIT}.`;
  if (!nextSteps.students.includes(student.student)) {
    note = `The page has this for ${counted(nextSteps.students.length, "student")}, those who most need attention. deepirt explain --students chooses others.`;
  }
  byId("student-next-note").textContent = note;
  const columns = [
    nameColumn("Question", (row) => row.item ?? "Any on the skill"),
    figureColumn("Chance", "p_correct", inPercent),
    wordsColumn("Why", (row) => row.reason),
  ];
  byId("student-next").replaceChildren(...(rows.length ? [plainTable(columns, rows)] : []));
}

function showHistory(student) {
  const own = (values) => [...values.subarray(histories.offsets[student.n], histories.offsets[student.n + 1])];
  const labels = own(histories.last).map((last, n, all) => `${(all[n - 1] ?? 0) + 1}–${last}`);
  const right = own(histories.right);
  drawChart(byId("student-history"), `Percent right, from first answers to last: ${right.join(", ")}`, {
    labels,
    datasets: [series("This student", right, ORANGE), series("An average student", own(histories.usual), GREY)],
    x: axis("Answers, in order"),
    y: axis("% right", { min: 0, max: 100 }),
    interaction: { mode: "index", intersect: false },
  });
}

function searchStudents() {
  const typed = byId("student-search").value;
  const wanted = typed.trim().toLowerCase();
  const found = wanted ? students.filter((row) => row.student.toLowerCase().includes(wanted)) : [];
  const only = found.find((row) => row.student === typed) ?? (found.length === 1 ? found[0] : null);
  if (only) {
    showStudent(only);
    history.replaceState(null, "", link("student", only.student).hash);
  }
  const more = found.length > 10 ? `and ${grouped(found.length - 10)} more` : "";
  const links = found.slice(0, 10).flatMap((row) => [link("student", row.student), " "]);
  byId("matches").replaceChildren(...links, wanted && !found.length ? "No student on this page matches." : more);
}

// Skills and questions.

const itemColumns = [
  nameColumn("Question", (row) => row.item),
  figureColumn("Students", "students", grouped),
  figureColumn("Right", "share_right", inPercent),
  intervalColumn("Difficulty", "difficulty", decimals(2)),
  intervalColumn("Discrimi\u00adnation", "discrimination", decimals(2)),
  flagsColumn("Flags", (row) => row.flags),
];
if (data.hasSkills) itemColumns.splice(1, 0, wordsColumn("Skills", (row) => row.skills.map((n) => skills[n].skill).join("; ")));
const itemListing = items.length ? new Listing("items-table", itemColumns, items) : null;

function filterItems() {
  const skill = skills[byId("items-skill")?.value];
  const onlyFlagged = byId("items-flagged").checked;
  itemListing.filter((row) => (!skill || row.skills.includes(skill.n)) && (!onlyFlagged || row.flags.length > 0));
}

function showCurve(skill) {
  byId("curve-skill").value = skill.n;
  const own = (values) => [...values.subarray(curves.offsets[skill.n], curves.offsets[skill.n + 1])];
  const counts = own(curves.students);
  const right = own(curves.right).filter((_, n) => counts[n] >= Math.min(5, counts[0]));
  const label = (point) => `${point.raw}% right, of ${counted(counts[point.dataIndex], "student")}`;
  byId("curve-title").textContent = `Learning curve: ${skill.skill}`;
  drawChart(byId("curve"), `Percent right at each try: ${right.join(", ")}`, {
    labels: right.map((_, n) => n + 1),
    datasets: [series("% right", right, BLUE)],
    x: axis("Try at this skill"),
    y: axis("% right", { min: 0, max: 100 }),
    interaction: { mode: "index", intersect: false },
    plugins: { tooltip: { callbacks: { label } } },
  });
}

function chooseSkill(skill) {
  showCurve(skill);
  if (!itemListing) return;
  byId("items-skill").value = skill.n;
  byId("items-flagged").checked = false;
  filterItems();
}

/** Follows a link such as #student=ID, #skill=NAME or #item=ID. */
function followLink() {
  const asked = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  if (asked.has("student")) {
    const student = students.find((row) => row.student === asked.get("student"));
    if (student) showStudent(student);
    byId("matches").textContent = student ? "" : `This page has no student “${asked.get("student")}”.`;
    byId("student").scrollIntoView();
  } else if (asked.has("skill") && data.hasSkills) {
    const skill = skills.find((row) => row.skill === asked.get("skill"));
    if (skill) chooseSkill(skill);
    byId("curve-title").scrollIntoView();
  } else if (asked.has("item") && itemListing) {
    itemListing.table.search("");
    itemListing.filter((row) => row.item === asked.get("item"));
    byId("items-all").hidden = false;
    byId("items").scrollIntoView();
  }
}

function offer(id, labels, onChange) {
  const select = byId(id);
  if (!select) return;
  const byName = new Intl.Collator(undefined, { numeric: true });
  const options = labels.map((label, n) => new Option(label, n)).sort((a, b) => byName.compare(a.text, b.text));
  select.append(...options);
  select.parentElement.hidden = !labels.length;
  select.addEventListener("change", onChange);
}

const skillNames = skills.map((skill) => skill.skill);
offer("students-group", groups, filterStudents);
offer("class-group", groups, showClass);
offer("class-skill", skillNames, (event) => showClassFrom(Number(event.target.value)));
offer("curve-skill", skillNames, (event) => chooseSkill(skills[event.target.value]));
offer("items-skill", skillNames, filterItems);
byId("students-noted").addEventListener("change", filterStudents);
byId("class-earlier").addEventListener("click", () => showClassFrom(firstSkill - skillsAtOnce));
byId("class-later").addEventListener("click", () => showClassFrom(firstSkill + skillsAtOnce));
byId("student-search").addEventListener("input", searchStudents);
if (itemListing) {
  byId("items-flagged").addEventListener("change", filterItems);
  byId("items-all").addEventListener("click", filterItems);
  itemListing.table.on("draw", () => (byId("items-all").hidden = true));
}
addEventListener("resize", () => fittingSkills() === skillsAtOnce || matchMedia("print").matches || showClass());
addEventListener("hashchange", followLink);
document.addEventListener("click", (event) => {
  if (event.target.closest("a")?.hash === location.hash) followLink(); // which changes no hash
});

if (data.hasSkills) {
  const columns = [
    nameColumn("Skill", (row) => row.skill, skillLink),
    figureColumn("Students", "students", grouped),
    figureColumn("Class average", "average", inPercent),
    figureColumn("Students under 50%", "weak", grouped),
    intervalColumn("Gain", "gain", decimals(1)),
    flagsColumn("Flags", (row) => row.flags),
  ];
  new Listing("skills-table", columns, skills);
  showCurve(skills.find((skill) => skill.answers >= 5 * skill.students) ?? skills[0]);
}
showClassFrom(0);
