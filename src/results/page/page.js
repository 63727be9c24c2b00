"use strict";
const figures = JSON.parse(document.getElementById("figures").textContent);
const [header, nav, main, dialog] = ["header", "nav", "main", "dialog"].map((tag) => document.querySelector(tag));

// --- Parts ---

/** "tag.class". Strings become text, so nothing that a user wrote is ever read as HTML. */
function el(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const { style = {}, ...others } = properties ?? {};
  const element = Object.assign(document.createElement(tag), others);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(style)) element.style.setProperty(key, value);
  element.append(...children.flat(2).filter(Boolean));
  return element;
}

const number = (value) => Math.round(value).toLocaleString("en");
const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const score = (value) => (value ?? NaN).toFixed(3);
const duration = (s) => s < 1 ? `${number(1000 * s)} ms` : s < 120 ? `${s.toFixed(1)} s` : `${number(s / 60)} min`;
const nameOf = (item) => item.path ?? `row ${item.row}`;
const colour = (index) => `hsl(${(index * 137.5 + 40) % 360} 85% 68%)`;
const line = (text, kind = "div") => el(kind, { title: text }, text);

function section(title, note, ...content) {
  const id = title.toLowerCase().replaceAll(" ", "-");
  nav.append(el("a", { href: `#${id}` }, title));
  main.append(el("section", { id }, el("h2", null, title), note && el("p", null, note), content));
}

const tiles = el("div.tiles");
const tile = (value, label) => tiles.append(el("div", null, el("b", null, value), label));

/** A heading that begins with # is over numbers, and an empty one over bars from 0 to 1. */
function table(headings, rows) {
  const kind = (column) => headings[column] === "" ? ".bar" : headings[column][0] === "#" ? ".number" : "";
  const bar = (share) => share > 0 && el("span", { style: { width: percent(share) } });
  const cell = (value, column) => el(`td${kind(column)}`, null, headings[column] ? value : bar(value));
  const head = headings.map((text, column) => el(`th${kind(column)}`, { scope: "col" }, text.replace("#", "")));
  const body = rows.map((row) => el("tr", null, row.map(cell)));
  return el("div", null,
    el("div.scroll", { tabIndex: 0 }, el("table", null, el("thead", null, el("tr", null, head)), el("tbody", null, body))),
    rows.length > 12 && el("p", null, `The table has ${number(rows.length)} lines, and scrolls.`));
}

function figure(item, lines = [], overlay = null) {
  const picture = item.picture ?? figures.pictures[item.row];
  let face = el("span.missing", null, "no picture");
  if (picture) face = el("img", { src: picture.url, alt: "" });
  if (picture && overlay) face = el("span.drawn", null, face, overlay(picture));
  const made = el("figure", null,
    el("button", { ariaLabel: `Enlarge ${nameOf(item)}`, onclick: () => enlarge(made) }, face),
    el("figcaption", null, lines, line(nameOf(item), "div.faint")));
  return made;
}

const gallery = (items) => el("div.gallery", null, items);
const scored = (item) => figure(item, [line(score(item.score))]);
const group = (title, note, items) => el("div", null,
  el("h3", { title }, title, " ", el("span.faint", null, note)), gallery(items));

function enlarge(original) {
  const copy = original.cloneNode(true);
  copy.querySelector("canvas")?.getContext("2d").drawImage(original.querySelector("canvas"), 0, 0);
  copy.firstChild.tabIndex = -1;
  dialog.firstElementChild.replaceChildren(copy);
  dialog.onclose = () => original.firstChild.focus();
  dialog.onkeydown = ({ key }) => {
    const step = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" }[key];
    if (original[step]) enlarge(original[step]);
  };
  if (!dialog.open) dialog.showModal();
}

/** `move` gets the percentage, and returns what to say of it. */
function slider(label, value, move) {
  const output = el("output.faint");
  const input = el("input", { type: "range", value, oninput: () => (output.value = move(input.valueAsNumber)) });
  queueMicrotask(input.oninput);
  return el("label", null, label, input, output);
}

// --- Sections ---

function showAccuracy({ column, rows, without_truth, top1, top5, classes, confusions, mistakes }) {
  tile(percent(top1), "top-1 accuracy");
  if (top5 !== null) tile(percent(top5), "top-5 accuracy");
  const skipped = without_truth ? ` Left out: ${counted(without_truth, "row")} with no true class.` : "";
  const defined = (share, among) => among ? percent(share) : "–";
  section("Accuracy", `Against the column “${column}”, on ${counted(rows, "row")}.${skipped}`,
    table(["Class", "#True", "#Predicted", "#Precision", "#Recall", ""], classes.map((c) => [
      c.name, number(c.support), number(c.predicted),
      defined(c.precision, c.predicted), defined(c.recall, c.support), c.recall])));
  if (!mistakes.length) return;
  section("Mistakes", `The ${counted(mistakes.length, "mistake")} that the model was surest of. Some may be wrong labels.`,
    gallery(mistakes.map((m) => figure(m, [line(`${score(m.score)} ${m.label}`, "div.wrong"), line(`true: ${m.truth}`)]))));
  section("Confusions", "The most frequent mistakes.", table(["True class", "Taken for", "#Rows", ""],
    confusions.map((c) => [c.truth, c.label, number(c.count), c.count / confusions[0].count])));
}

const counts = (heading, classes) => table(["Class", heading, ""],
  classes.map((c) => [c.name, number(c.count), c.count / classes[0].count]));

function showLabels({ class_count, classes, least_certain }) {
  tile(number(class_count), class_count === 1 ? "class" : "classes");
  const cut = class_count > classes.length ? ` These are the ${number(classes.length)} most frequent.` : "";
  section("Labels", `How often each class was the model’s first choice, over all rows.${cut}`, counts("#Rows", classes));
  section("Least certain", `The ${counted(least_certain.length, "row")} with the lowest best score.`,
    gallery(least_certain.map((one) => figure(one, [line(`${score(one.score)} ${one.label}`)]))));
  const shown = classes.filter((c) => c.examples.length);
  const groups = shown.map((c) => group(c.name, `${c.examples.length} of ${number(c.count)}`, c.examples.map(scored)));
  const filter = ({ target }) => shown.forEach((c, at) => {
    groups[at].hidden = !c.name.toLowerCase().includes(target.value.toLowerCase());
  });
  const which = shown.length < class_count ? `each of the ${number(shown.length)} most frequent classes` : "each class";
  section("Galleries", `A random sample of ${which}.`,
    el("label", null, "Find a class", el("input", { type: "search", oninput: filter })), el("div.groups", null, groups));
}

function showBoxes({ count, rows_without_boxes, from_each_percent_of_score: above, classes, sample }) {
  tile(number(count), count === 1 ? "box" : "boxes");
  tile(number(rows_without_boxes), "rows with no box");
  const box = ({ width, height }, { box: [left, top, right, bottom], index, label, score: value }) => {
    const made = el("span.box", { style: {
      "--colour": colour(index), left: percent(left / width), top: percent(top / height),
      width: percent((right - left) / width), height: percent((bottom - top) / height),
    } }, el("span", null, `${label} ${(value ?? NaN).toFixed(2)}`));
    made.dataset.score = value;
    return made;
  };
  const move = (least) => {
    for (const one of document.querySelectorAll(".box")) one.hidden = one.dataset.score < least / 100;
    return `${(least / 100).toFixed(2)}, which ${counted(above[least], "box", "boxes")} of all rows reach`;
  };
  section("Boxes", `A random sample of ${counted(sample.length, "row")}, with up to 100 boxes each.`,
    slider("Least score", count ? above.findLastIndex((many) => many === count) : 0, move),
    el("div.gallery.large", null, sample.map((one) =>
      figure(one, [], (picture) => one.boxes.toReversed().map((found) => box(picture, found))))));
  section("Classes", "How many boxes each class has, over all rows.", counts("#Boxes", classes));
}

/** The mask's values are places in its list of classes. */
function painted({ url, classes }) {
  const canvas = el("canvas");
  const context = canvas.getContext("2d", { willReadFrequently: true });
  const palette = classes.map(({ index }) => {
    context.fillStyle = colour(index);
    context.fillRect(0, 0, 1, 1);
    return context.getImageData(0, 0, 1, 1).data;
  });
  el("img", { src: url, onload: ({ target }) => {
    [canvas.width, canvas.height] = [target.width, target.height];
    context.drawImage(target, 0, 0);
    const pixels = context.getImageData(0, 0, canvas.width, canvas.height);
    for (let at = 0; at < pixels.data.length; at += 4) pixels.data.set(palette[pixels.data[at]] ?? [0, 0, 0, 0], at);
    context.putImageData(pixels, 0, 0);
  } });
  return canvas;
}

function showMasks({ classes, sample }) {
  const move = (opacity) => {
    document.body.style.setProperty("--opacity", opacity / 100);
    return `${opacity}%`;
  };
  const legend = ({ index, name, share }) =>
    el("div.swatch", { style: { "--colour": colour(index) } }, `${percent(share)} ${name}`);
  section("Masks", `A random sample of ${counted(sample.length, "row")}, with the largest classes of each.`,
    slider("Opacity", 55, move),
    el("div.gallery.large", null, sample.map((one) => figure(one, one.classes.slice(0, 4).map(legend), () => painted(one)))));
  section("Classes", "The pictures that have each class, and its mean share of a picture, over all rows.",
    table(["Class", "#Pictures", "#Share", ""], classes.map((c) => [c.name, number(c.count), percent(c.share), c.share / classes[0].share])));
}

function showDuplicates({ rows, without_vector, threshold, group_count, rows_in_groups, sample, groups }) {
  const found = sample ? " found" : "";
  tile(number(group_count), `${group_count === 1 ? "group" : "groups"} of copies${found}`);
  tile(number(rows_in_groups), "rows in those");
  const notes = [
    `Rows that are linked by cosines of ${threshold} or more. Each score is the cosine with the first of its group.`,
    group_count && "Different photos can be this alike, so look before you delete any.",
    sample && `The groups hold every exact copy among all ${number(rows)} rows, and every near-copy of a random ` +
      `${number(sample.rows)}, of which ${percent(sample.with_copies / sample.rows)} have one. “smalti duplicates” finds the rest.`,
    without_vector && `Left out: ${counted(without_vector, "row")} with no vector.`,
    groups.length < group_count && `These are the ${number(groups.length)} largest groups.`,
    !group_count && (sample ? "None was found." : "There are none."),
  ];
  section("Duplicates", notes.filter(Boolean).join(" "), el("div.groups", null, groups.map(({ size, members }) =>
    group(counted(size, "image"), members.length < size && `(the first ${members.length})`, members.map(scored)))));
}

function showEmbeddings({ duplicates, outliers, outliers_among, neighbours }) {
  showDuplicates(duplicates);
  const among = outliers_among < figures.rows ? `among a random ${number(outliers_among)}` : "among all others";
  section("Outliers", `The rows that are least like any other. Each score is the cosine with the nearest row ${among}.`,
    gallery(outliers.map(scored)));
  section("Neighbours", `A random sample of ${counted(neighbours.length, "row")}, each followed by its nearest rows.`,
    neighbours.map((one) => group(nameOf(one), "", [figure(one, [line("the sample")]), one.nearest.map(scored)])));
}

function showJob({ job, rows, failed, failures, time }) {
  if (failed) {
    section("Failed rows", `${counted(failed, "row")} of ${number(rows)} could not be read or run.`,
      failures.map(({ reason, count, examples }, at) => el("details", { open: at === 0 },
        el("summary", null, `${counted(count, "row")}: ${reason}`),
        table([examples.length < count ? `The first ${examples.length}` : "Image", "Reason"],
          examples.map((one) => [nameOf(one), one.error])))));
  }
  if (time) {
    const stages = ["read", "decode", "preprocess", "model", "write", "idle"];
    const total = stages.reduce((sum, stage) => sum + time[stage], 0);
    const resumed = time.resumed ? `, and took ${counted(time.resumed, "row")} from an earlier one` : "";
    section("Time", `The job ran for ${duration(time.seconds)} on ${counted(time.threads, "thread")}${resumed}.`,
      table(["Stage", "#Threads’ time", "#Share", ""],
        stages.map((stage) => [stage, duration(time[stage]), percent(time[stage] / total), time[stage] / total])));
  }
  const facts = {
    Model: job.model, Revision: job.revision, Digest: job.digest, Task: job.task, Precision: job.precision,
    Dataset: job.dataset.join(", "), Split: job.split, Recipe: job.recipe, Smalti: job.version,
  };
  section("Model and data", "", el("dl", null, Object.entries(facts).filter(([, value]) => value)
    .map(([key, value]) => [el("dt", null, key), el("dd", null, value)])));
}

function showSearch({ query, results, without_vector }) {
  const skipped = without_vector ? ` Left out: ${counted(without_vector, "row")} with no vector.` : "";
  const isImage = query.picture || "row" in query;
  if (isImage) section("Query", "", gallery([figure({ ...query, path: query.text || "the image" })]));
  section("Nearest", `The ${counted(results.length, "row")} nearest to ${isImage ? "it" : `“${query.text}”`}, by cosine.${skipped}`,
    gallery(results.map(scored)));
}

// --- The page ---

const { kind, name, job, account } = figures;
document.title = `${name} · Smalti ${kind}`;
header.append(el("p.kicker", null, `Smalti ${kind}`), el("h1", null, name),
  el("p", null, job && [job.model, job.dataset.slice(0, 3).join(", ")].filter(Boolean).join(" on ")), tiles);
tile(number(figures.rows ?? figures.duplicates.rows), "rows");
if (job) tile(number(figures.failed), "failed");
if (account.missing) {
  header.append(el("p.wrong", null, `${counted(account.missing, "picture")} could not be shown: ` +
    `${account.reason || "the images are gone or changed"}. “--dataset” says where they are now.`));
}
const views = {
  accuracy: showAccuracy, labels: showLabels, boxes: showBoxes, masks: showMasks,
  embeddings: showEmbeddings, duplicates: showDuplicates,
  sample: (sample) => section("Sample", `${counted(sample.length, "row")} at random.`, gallery(sample.map((one) => figure(one)))),
};
for (const [key, show] of Object.entries(views)) if (figures[key]) show(figures[key]);
if (figures.query) showSearch(figures);
if (job) showJob(figures);
nav.hidden = nav.children.length < 3;
