"use strict";
// Text from tasks and models only ever goes into textContent.
const FIRST_ROWS = 10;
const MORE_ROWS = 100;
const byId = (id) => document.getElementById(id);
const copyOf = (id) => byId(id).content.firstElementChild.cloneNode(true);
const tasks = JSON.parse(byId("data").textContent);
let change = "";
let matching = [];

function fill(parent, selector, text, state) {
  const element = parent.querySelector(selector);
  element.textContent = text;
  if (state) element.classList.add(state);
}

function outputsOf(task) {
  const outputs = copyOf("outputs");
  fill(outputs, ".asked pre", task.prompt);
  if (!task.prompt) outputs.querySelector(".asked").remove();
  for (const panel of outputs.querySelectorAll(".before, .after")) {
    const side = task[panel.className];
    fill(panel, ".state", side.label, side.status);
    fill(panel, "pre", side.output);
    fill(panel, "p", side.reason);
  }
  return outputs;
}

function rowOf(task) {
  const row = copyOf("task");
  fill(row, ".id", task.id);
  fill(row, ".prompt", task.prompt.slice(0, 200));
  fill(row, ".side", task.split);
  fill(row, ".state", task.label, task.change);
  row.addEventListener("toggle", () => row.append(outputsOf(task)), { once: true });
  return row;
}

function showMore(count) {
  const start = byId("rows").childElementCount;
  const rows = matching.slice(start, start + count).map(rowOf);
  const shown = start + rows.length;
  byId("rows").append(...rows);
  byId("more").hidden = shown === matching.length;
  byId("count").textContent = shown ? `${shown} of ${matching.length.toLocaleString("en")}` : "No task matches.";
  return rows;
}

function mentions(task, words) {
  const { id, prompt, before, after } = task;
  task.text ??= [id, prompt, before.output, before.reason, after.output, after.reason].join("\n").toLowerCase();
  return task.text.includes(words);
}

function filterTasks() {
  const split = byId("split").value;
  const words = byId("search").value.trim().toLowerCase();
  matching = tasks.filter(
    (task) => (!change || task.change === change) && (!split || task.split === split) && (!words || mentions(task, words)),
  );
  byId("rows").replaceChildren();
  showMore(FIRST_ROWS);
}

function watchFilters() {
  const buttons = byId("changes").querySelectorAll("button");
  for (const button of buttons) {
    button.addEventListener("click", () => {
      change = button.value;
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      filterTasks();
    });
  }
  byId("split").addEventListener("change", filterTasks);
  byId("search").addEventListener("input", filterTasks);
  byId("more").addEventListener("click", () => showMore(MORE_ROWS)[0].firstElementChild.focus());
}

function watchEdits() {
  const boxes = [...document.getElementsByName("edit")];
  if (!boxes.length) return;
  const command = byId("adopt").textContent;
  const note = byId("adopt-note").textContent;
  byId("change").addEventListener("change", () => {
    const kept = boxes.filter((box) => box.checked).map((box) => box.value);
    const all = kept.length === boxes.length;
    for (const box of boxes) box.disabled = box.checked && kept.length === 1;
    byId("adopt").textContent = all ? command : `${command} --edits ${kept.join(",")} --live`;
    byId("adopt-note").textContent = all ? note : "A subset is a new candidate, so this command gates it first.";
  });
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
watchFilters();
watchEdits();
filterTasks();
