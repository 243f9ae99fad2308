function drawing(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** Accuracy and its interval against the number of labels. */
function curve(points) {
  if (points.length < 2) return [];
  const most = Math.max(...points.map((point) => point.labels));
  const x = (labels) => 42 + (420 * labels) / most, y = (share) => 130 - 120 * share;
  const line = (key, each = points) => each.map((point) => `${x(point.labels)},${y(point[key])}`).join(" ");
  const chart = drawing("svg", { viewBox: "-6 0 480 155", role: "img", "aria-label": "Accuracy against the number of labels" },
    ...[0, 0.5, 1].flatMap((share) => [
      drawing("line", { x1: 42, x2: 462, y1: y(share), y2: y(share) }),
      drawing("text", { x: 36, y: y(share) + 4, "text-anchor": "end" }, percent(share))]),
    drawing("polygon", { points: `${line("high")} ${line("low", [...points].reverse())}` }),
    drawing("polyline", { points: line("value") }),
    drawing("text", { x: 42, y: 148 }, "0"),
    drawing("text", { x: 462, y: 148, "text-anchor": "end" }, counted(most, "label")));
  return [chart, element("p", { className: "hint" }, "Accuracy with its 95% interval. Stop when the line is level and the band is narrow enough for you.")];
}

function table(className, caption, head, rows) {
  const row = (cells, tag) => element("tr", {}, ...cells.map((cell, n) => (cell instanceof Node ? cell : element(n ? tag : "th", {}, cell))));
  return element("table", { className }, element("caption", {}, caption), row(head, "th"), ...rows.map((cells) => row(cells, "td")));
}

const withNote = (tag, text, note) => element(tag, {}, text, element("small", {}, note));

function classTables({ perClass, confusion }) {
  if (!perClass.length) return [];
  const figures = (row) => [row.class, ...row.figures.map((figure) => (figure ? withNote("td", ...figure) : "unknown"))];
  const head = [withNote("th", "Found", "recall"), withNote("th", "Right when named", "precision")];
  if (TAGS) {
    const rows = perClass.map((row) => [...figures(row), row.threshold?.toFixed(2) ?? ""]);
    return [table("", "Each tag on the random labels. The true share very likely lies in the range beneath (95% interval).", ["Tag", ...head, "Threshold"], rows)];
  }
  // Numbers head the columns, since names would not fit a phone.
  const numberOf = (name) => confusion.index.indexOf(name) + 1;
  const cell = (count, right) => element("td", { className: right ? "right" : "" }, count || "");
  return [
    table("", "Each class on the random labels. The true share very likely lies in the range beneath (95% interval).",
      ["Class", ...head], perClass.map(figures)),
    table("confusion", "What is taken for what (confusion matrix). A row is a class as it was labeled, and a column is the model's answer, by the class's number.",
      ["", ...confusion.columns.map((name) => element("th", { title: name }, numberOf(name)))],
      confusion.data.map((counts, r) => [`${r + 1}. ${confusion.index[r]}`, ...counts.map((count, c) => cell(count, confusion.columns[c] === confusion.index[r]))])),
  ];
}

/** Each goal's progress, and the random labels that have come since the model last counted. */
function drawGoals({ goals, goalLabels }) {
  const random = [...keeper.labels.values()].filter((label) => label.class && label.purpose === "sample");
  const gained = goalLabels.flatMap(([name, seen]) => {
    const more = random.filter((label) => !name || namesIn(label.class).includes(name)).length - seen;
    return more > 0 ? `${more} more ${name ? `of ${name}` : "in all"}` : [];
  });
  redraw(byId("goals"), [goals, gained], () => [
    ...goals.map((goal) => element("span", { className: goal.reached ? "reached" : "" }, goal.text)),
    ...(gained.length ? [element("small", {}, `and just labeled: ${gained.join(", ")}`)] : []),
  ]);
}

function drawTrust(state) {
  byId("headline").textContent = state.headline;
  byId("details").textContent = state.details;
  redraw(byId("findings"), state.findings, () => state.findings.map((sentence) => element("li", {}, sentence)));
  drawGoals(state);
  redraw(byId("curve"), state.curve, () => curve(state.curve));
  redraw(byId("sentences"), state.summary, () => state.summary.map((sentence) => element("p", {}, sentence)));
  redraw(byId("tables"), [state.perClass, state.confusion], () => classTables(state));
}
