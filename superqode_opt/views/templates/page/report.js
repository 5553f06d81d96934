"use strict";
// The tasks wait in templates, already escaped, and are drawn only when they are on show.
const FIRST_ROWS = 10;
const MORE_ROWS = 100;
const byId = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en");
const CELLS = ["prompt", "id", "side", "state"];
const cell = (task, name) => task.firstElementChild.children[CELLS.indexOf(name)];
const tasksOf = (list) => [...byId(`${list}-rows`).content.children];
const tasks = tasksOf("task");
const filters = [...byId("changes").children];
const pageKey = `superqode-opt ${document.querySelector("main").dataset.key}`;
let filter = "";
let matching = [];

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // A browser may refuse storage to a file. Ticks and remarks then last until a reload.
  }
}

// One task

const remarks = new Map(JSON.parse(withStorage((storage) => storage.getItem(`${pageKey} remarks`)) ?? "[]"));
const quoted = (text) => `'${text.trim().replace(/\s+/g, " ").replaceAll("'", `'"'"'`)}'`;

function workOf(task, edit = "") {
  const templates = [...task.querySelectorAll("template")];
  const template = templates.find((each) => each.dataset.edit === edit) ?? templates[0];
  const work = document.createElement("div");
  work.className = "outputs blocks";
  work.append(template.content.cloneNode(true));
  for (const box of work.querySelectorAll("textarea")) watchBox(box, task.dataset.original ?? cell(task, "id").textContent);
  return work;
}

// What the reader types becomes the last value of the command under it.
function watchBox(box, taskId) {
  const code = box.parentElement.querySelector("code");
  const start = code.textContent;
  const isRemark = box.dataset.flag === "--say";
  const show = () => (code.textContent = `${start} ${box.dataset.flag} ${quoted(box.value)}`);
  if (isRemark) box.value = remarks.get(taskId) ?? "";
  box.addEventListener("input", () => {
    show();
    if (!isRemark) return;
    if (box.value.trim()) remarks.set(taskId, box.value);
    else remarks.delete(taskId);
    withStorage((storage) => storage.setItem(`${pageKey} remarks`, JSON.stringify([...remarks])));
    offerRemarks();
  });
  show();
}

function offerRemarks() {
  byId("remarks").hidden = !remarks.size;
  byId("save")?.replaceChildren(`Save ${remarks.size === 1 ? "your remark" : `your ${remarks.size} remarks`} as feedback.json`);
}

function saveRemarks() {
  const reviews = [...remarks].map(([id, feedback]) => ({ run_id: id, feedback }));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([JSON.stringify({ reviews }, null, 2)], { type: "application/json" }));
  link.download = "feedback.json";
  link.click();
}

// A link to a task opens it over the page, so that the reader keeps their place.
function followLink() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const named = (list) => tasksOf(list).filter((each) => cell(each, "id").textContent === wanted.get(list));
  const [task] = ["task", "other"].flatMap(named);
  if (!task) return byId("opened").close();
  byId("opened-title").replaceChildren(cell(task, "prompt").textContent, cell(rowOf(task), "state"));
  byId("opened-task").replaceChildren(workOf(task, wanted.get("edit") ?? ""));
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
  const row = task.cloneNode(false);
  row.append(task.firstElementChild.cloneNode(true));
  row.className = "task";
  row.firstElementChild.className = "row";
  for (const name of CELLS) cell(row, name).className = name;
  cell(row, "state").classList.add(task.dataset.kinds.split(" ")[0]);
  row.addEventListener("toggle", () => row.append(workOf(task)), { once: true });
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
  const said = () => task.querySelector("template").content.querySelectorAll("pre, p.bad, dd");
  // Each part is folded alone, so that no phrase runs from one into the next.
  task.words ??= [cell(task, "id"), cell(task, "prompt"), ...said()].map((each) => folded(each.textContent)).join("\n");
  return terms.every((term) => task.words.includes(term));
}

const passes = (task, name) => !name || task.dataset.kinds.split(" ").includes(name);

function filterTasks() {
  const split = byId("split").value;
  const terms = [...folded(byId("search").value).matchAll(/"([^"]+)"|[^ "]+/g)].map(([word, phrase]) => phrase ?? word);
  const found = terms.length ? tasks.filter((task) => mentions(task, terms)) : tasks;
  const inSplit = found.filter((task) => !split || cell(task, "side").textContent === split);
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

function choose(name, split = byId("split").value) {
  filter = name;
  byId("split").value = split;
  filterTasks();
}

function watchFilters() {
  for (const button of filters) button.addEventListener("click", () => choose(button.value));
  byId("unfilter").addEventListener("click", () => choose("", ""));
  byId("split").addEventListener("change", filterTasks);
  byId("search").addEventListener("input", filterTasks);
  byId("more").addEventListener("click", () => showMore(MORE_ROWS)[0].firstElementChild.focus());
  filterTasks();
}

// Edits and commands

function watchEdits() {
  const boxes = [...document.getElementsByName("edit")];
  if (!boxes.length) return;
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
    withStorage((storage) => (all ? storage.removeItem(pageKey) : storage.setItem(pageKey, kept)));
  }

  const stored = withStorage((storage) => storage.getItem(pageKey));
  if (stored) for (const box of boxes) box.checked = stored.split(",").includes(box.value);
  byId("change").addEventListener("change", show);
  show();
}

async function copy(button) {
  const source = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(source);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

addEventListener("click", (event) => event.target.matches(".command button") && copy(event.target));
byId("save")?.addEventListener("click", saveRemarks);
byId("details")?.addEventListener("toggle", () => {
  for (const plot of document.querySelectorAll(".plot")) plot.scrollLeft = plot.scrollWidth; // The result is at its end.
});
offerRemarks();
watchFilters();
watchEdits();
watchLinks();
