"use strict";
const $ = (id) => document.getElementById(id);
const [form, dialog, bar] = ["form", "dialog", "progress"].map((tag) => document.querySelector(tag));
const banned = new Set();
/** Opaque where cells are left out. */
const mask = document.createElement("canvas");
let [omit, original, shown, chosen] = ["", null, null, null];

const photo = (cell) => `photo?${new URLSearchParams({ name: cell.name, shape: form.shape.value })}`;
const settings = () => JSON.stringify({
  ...Object.fromEntries(new FormData(form)), ban: [...banned], omit, shown,
  side: Math.min(Math.round(Math.max(...(viewer.size ?? [1])) * (viewer.size ? viewer.fit(viewer.size) : 1200) * devicePixelRatio), 1600),
});

function say(text, isError = false) {
  Object.assign($("status"), { value: text, className: isError ? "wrong" : "" });
}

/** Gives null if the request was refused or overtaken. */
async function post(path, body, type = "application/json") {
  try {
    const response = await fetch(path, { method: "POST", body, headers: { "Content-Type": type } });
    const answer = await response.json();
    if (answer.error) say(answer.error, true);
    return response.ok ? answer : null;
  } catch {
    say("The studio has been closed.", true);
    return null;
  }
}

// --- The preview ---

let [asked, answered, underWay, askedAt, waiting] = [0, 0, 0, 0, null];

/** A new request cancels the one under way. One that is still young may end first, or a drag would show nothing. */
function refresh() {
  for (const output of form.querySelectorAll("output")) output.value = output.previousElementSibling.value;
  if ($("export").disabled) return;
  clearTimeout(waiting);
  waiting = setTimeout(preview, asked === answered ? 0 : askedAt + 120 - performance.now());
}

async function preview() {
  const number = ++asked;
  [askedAt, waiting] = [performance.now(), null];
  underWay += 1;
  const answer = await post("preview", settings());
  const picture = answer && await loaded(answer.picture);
  underWay -= 1;
  if (number < answered) return;
  answered = number;
  if (waiting) refresh();
  if (!answer) return;
  shown = answer.shown;
  viewer.show(picture, answer.layout);
  $("command").textContent = answer.command;
  say(`${viewer.cells.length.toLocaleString("en")} cells of ${new Set(viewer.cells.map((cell) => cell.tile)).size} photos`);
  document.dispatchEvent(new Event("preview"));
}

form.oninput = refresh;
form.onsubmit = () => false;

// --- The target ---

async function useTarget() {
  [omit, original, mask.width, $("omit").hidden, $("export").disabled] = ["", null, 0, true, false];
  await preview();
  original = await loaded(`original?${asked}`).catch(() => null);
  viewer.redraw();
}

async function upload(file) {
  if (!file) return;
  say(`Reading ${file.name}`);
  if (await post(`target?${new URLSearchParams({ name: file.name })}`, file, "application/octet-stream")) await useTarget();
}

$("file").onchange = ({ target }) => upload(target.files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => (event.preventDefault(), upload(event.dataTransfer.files[0]));

// --- Looking, painting and banning ---

function paint(point, last) {
  if (!$("tool").value || !viewer.size) return false;
  const scale = 640 / Math.max(...viewer.size);
  if (!mask.width) [mask.width, mask.height] = viewer.size.map((side) => Math.max(Math.round(side * scale), 1));
  const context = mask.getContext("2d");
  context.setTransform(scale, 0, 0, scale, 0, 0);
  Object.assign(context, { globalCompositeOperation: $("tool").value, strokeStyle: "#fff", lineCap: "round", lineWidth: 44 / viewer.scale });
  context.stroke(new Path2D(`M${last ?? point}L${point}`));
  const url = ($("omit").href = mask.toDataURL());
  [omit, $("omit").hidden] = [url.split(",")[1], false];
  refresh();
  return true;
}

function choose(cell) {
  if ($("tool").value) return;
  chosen = cell;
  $("chosen").hidden = !cell;
  if (cell) [$("name").textContent, $("chosen").firstElementChild.src] = [cell.name, photo(cell)];
}

function listBanned() {
  $("banned").replaceChildren(...[...banned].map((name) => {
    const item = document.createElement("li");
    const onclick = () => (banned.delete(name), listBanned());
    item.append(Object.assign(document.createElement("button"), { textContent: `Bring back ${name}`, onclick }));
    return item;
  }));
  refresh();
}

$("ban").onclick = () => {
  banned.add(chosen.name);
  $("chosen").hidden = true;
  listBanned();
};

function overlay(context) {
  const share = $("compare").value / 100;
  if (original && share) context.drawImage(original, 0, 0, original.width * share, original.height, 0, 0, viewer.size[0] * share, viewer.size[1]);
}

const viewer = new Viewer(document.querySelector("canvas"), { photo, overlay, onclick: choose, ondrag: paint });
$("compare").oninput = () => viewer.redraw();

// --- Exporting ---

$("export").onclick = async () => {
  bar.removeAttribute("value");
  dialog.onclose = () => post("cancel");
  dialog.showModal();
  // A preview that reached the server later would cancel the export.
  while (underWay || waiting) await new Promise((resume) => setTimeout(resume, 20));
  if (!dialog.open) return;
  const watch = setInterval(async () => {
    const [unit, done, total] = (await (await fetch("state")).json()).progress;
    if (total) [bar.value, $("doing").textContent] = [done / total, `${done} of ${total} ${unit}`];
  }, 100);
  const isDone = await post("export", settings());
  clearInterval(watch);
  if (isDone && dialog.open) Object.assign(document.createElement("a"), { href: "export", download: "" }).click();
  dialog.onclose = null;
  dialog.close();
};

refresh();
fetch("state").then((response) => response.json()).then(({ target }) => target && useTarget());
