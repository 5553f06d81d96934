"use strict";
// Text from tasks and models only ever goes into text nodes.
const FIRST_ROWS = 10;
const MORE_ROWS = 100;
const byId = (id) => document.getElementById(id);
const copyOf = (id) => byId(id).content.firstElementChild.cloneNode(true);
const counted = (number) => number.toLocaleString("en");
const data = JSON.parse(byId("data").textContent);
const filters = [...byId("changes").children];
let filter = "";
let matching = [];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// One task

function turnOf({ role, speaker, calls, text }) {
  const made = calls.map((call) => element("p", "call", call));
  return element("div", `turn ${role}`, element("b", "", speaker), ...made, element("pre", "", text));
}

function sideOf(title, side, className) {
  const heading = element("h3", "", `${title} `, element("span", `state ${side.status}`, side.label ?? side.status));
  const said = side.turns ? side.turns.map(turnOf) : [element("pre", "", side.output)];
  return element("div", className, heading, ...said, element("p", "reason", side.reason));
}

function rerunsOf(task, side) {
  const alike = new Map();
  for (const run of task.reruns.filter((each) => each.side === side)) {
    const key = JSON.stringify(run);
    alike.set(key, [run, (alike.get(key)?.[1] ?? 0) + 1]);
  }
  const title = (count) => `The ${side}, ${count === 1 ? "once" : `${count} times`}`;
  return element("div", "", ...[...alike.values()].map(([run, count]) => sideOf(title(count), run, "rerun")));
}

function outputsOf(task, edit) {
  const outputs = copyOf("outputs");
  const part = (selector) => outputs.querySelector(selector);
  const [before, after] = outputs.dataset.sides.split(",");
  const trial = task.trials?.find((each) => each.edit === edit);
  part(".meaning").append(data.meanings[task.change] ?? "");
  part(".asked pre").append(task.prompt);
  part(".asked").hidden = !task.prompt || Boolean(task.before.turns);
  part(".sides").append(sideOf(trial ? "Before any edit" : before, task.before, "before"));
  if (after) part(".sides").append(sideOf(trial ? "After all of them" : after, task.after, "after"));
  if (trial) {
    const pair = [sideOf(`Without edit ${edit}`, trial.before, "without"), sideOf(`With edit ${edit}`, trial.after, "with")];
    part(".asked").after(element("div", "sides", ...pair));
  }
  part(".checks").hidden = !task.checks;
  for (const cells of task.checks ?? []) {
    part("tbody").append(element("tr", "", ...cells.map((cell) => element("td", "", cell))));
  }
  part(".reruns").hidden = !task.reruns;
  if (task.reruns) {
    part(".reruns summary").append(task.retold || "Re-runs");
    part(".reruns .sides").append(rerunsOf(task, "baseline"), rerunsOf(task, "candidate"));
  }
  return outputs;
}

// A link to a task opens it over the page, so that the reader keeps their place.
function followLink() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const [task] = ["task", "other"].flatMap((list) => data[list].filter((each) => each.id === wanted.get(list)));
  if (!task) return byId("opened").close();
  const state = element("span", `state ${task.change}`, data.labels[task.change]);
  byId("opened-title").replaceChildren(`${task.id}, ${task.split}`, state);
  byId("opened-task").replaceChildren(outputsOf(task, Number(wanted.get("edit"))));
  if (!byId("opened").open) byId("opened").showModal();
}

function watchLinks() {
  const dialog = byId("opened");
  addEventListener("hashchange", followLink);
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  dialog.addEventListener("close", () => dialog.open || history.replaceState(null, "", location.href.split("#")[0]));
  for (const link of document.querySelectorAll("a[href^='#candidate-']")) {
    link.addEventListener("click", () => (document.querySelector(".lineage").open = true));
  }
  followLink();
}

// The list of tasks

function rowOf(task) {
  const row = copyOf("task");
  const cells = { prompt: task.name, id: task.id, side: task.split, state: data.labels[task.change] };
  for (const [name, text] of Object.entries(cells)) row.querySelector(`.${name}`).append(text);
  row.querySelector(".state").classList.add(task.change);
  row.addEventListener("toggle", () => row.append(outputsOf(task)), { once: true });
  return row;
}

function showMore(count) {
  const start = byId("rows").childElementCount;
  const rows = matching.slice(start, start + count).map(rowOf);
  byId("rows").append(...rows);
  byId("more").hidden = start + rows.length === matching.length;
  byId("count").firstChild.textContent = matching.length ? `${start + rows.length} of ${counted(matching.length)}.` : "";
  return rows;
}

const folded = (text) => text.toLowerCase().replace(/\s+/g, " ");

function mentions(task, terms) {
  const { id, prompt, before, after } = task;
  task.text ??= folded([id, prompt, before.output, before.reason, after.output, after.reason].join("\n"));
  return terms.every((term) => task.text.includes(term));
}

const passes = (task, name) => !name || task.change === name || task[name] === true;

function filterTasks() {
  const split = byId("split").value;
  const terms = [...folded(byId("search").value).matchAll(/"([^"]+)"|[^ "]+/g)].map(([word, phrase]) => phrase ?? word);
  const found = terms.length ? data.task.filter((task) => mentions(task, terms)) : data.task;
  const inSplit = found.filter((task) => !split || task.split === split);
  for (const button of filters) {
    const count = inSplit.filter((task) => passes(task, button.value)).length;
    button.lastElementChild.textContent = counted(count);
    button.disabled = !count && button.value !== filter && button.value !== "";
    button.setAttribute("aria-pressed", button.value === filter);
  }
  matching = inSplit.filter((task) => passes(task, filter));
  const hidden = terms.length || !matching.length ? found.length - matching.length : 0;
  const remark = hidden ? ` The filters hide ${counted(hidden)}${terms.length ? " that the search found" : ""}.` : "";
  byId("unfilter").hidden = !hidden;
  byId("count").replaceChildren("", found.length ? remark : "No task matches.");
  byId("rows").replaceChildren();
  showMore(FIRST_ROWS);
}

function choose(name, split = byId("split").value, words = byId("search").value) {
  filter = name;
  byId("split").value = split;
  byId("search").value = words;
  filterTasks();
}

function watchFilters() {
  for (const button of filters) button.addEventListener("click", () => choose(button.value));
  for (const link of document.querySelectorAll("[data-filter]")) {
    link.addEventListener("click", () => choose(link.dataset.filter, link.dataset.split, ""));
  }
  byId("unfilter").addEventListener("click", () => choose("", ""));
  byId("split").addEventListener("change", filterTasks);
  byId("search").addEventListener("input", filterTasks);
  byId("more").addEventListener("click", () => showMore(MORE_ROWS)[0].firstElementChild.focus());
  filterTasks();
}

// Edits and commands

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // A browser may refuse storage to a file. The ticks then last until a reload.
  }
}

function watchEdits() {
  const boxes = [...document.getElementsByName("edit")];
  if (!boxes.length) return;
  const key = `superqode-opt ${data.key}`;
  const subset = byId("subset");
  const actions = [...document.querySelectorAll("[data-takes-edits]")].map((action) => {
    const parts = [".label", "code", ".caption"].map((selector) => action.querySelector(selector));
    return { action, parts, whole: parts.map((part) => part.textContent) };
  });

  function show() {
    const kept = boxes.filter((box) => box.checked).map((box) => box.value);
    const all = kept.length === boxes.length;
    for (const box of boxes) box.disabled = box.checked && kept.length === 1;
    for (const { action, parts, whole } of actions) {
      const label = `To adopt only the ticked edits, ${kept.length} of ${boxes.length}`;
      const some = [label, `${whole[1]} --edits ${kept.join(",")} ${subset.dataset.flag}`, subset.content.textContent];
      parts.forEach((part, at) => (part.textContent = (all ? whole : some)[at]));
      action.classList.toggle("spends", !all);
    }
    withStorage((storage) => (all ? storage.removeItem(key) : storage.setItem(key, kept)));
  }

  const stored = withStorage((storage) => storage.getItem(key));
  if (stored) for (const box of boxes) box.checked = stored.split(",").includes(box.value);
  byId("change").addEventListener("change", show);
  show();
}

async function copy(button) {
  const source = byId(button.dataset.copies);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(source);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

for (const button of document.querySelectorAll("[data-copies]")) button.addEventListener("click", () => copy(button));
for (const plot of document.querySelectorAll(".plot")) plot.scrollLeft = plot.scrollWidth; // The result is at its end.
watchFilters();
watchEdits();
watchLinks();
