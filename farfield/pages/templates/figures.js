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
  const chart = drawing("svg", { viewBox: "0 0 480 155", role: "img", "aria-label": "Accuracy against the number of labels" },
    ...[0, 0.5, 1].flatMap((share) => [
      drawing("line", { x1: 42, x2: 462, y1: y(share), y2: y(share), stroke: "#dde2e8" }),
      drawing("text", { x: 36, y: y(share) + 4, "text-anchor": "end" }, percent(share))]),
    drawing("polygon", { points: `${line("high")} ${line("low", [...points].reverse())}`, fill: "#00689d22" }),
    drawing("polyline", { points: line("value"), fill: "none", stroke: "#00689d", "stroke-width": 2 }),
    drawing("text", { x: 42, y: 148 }, "0"),
    drawing("text", { x: 462, y: 148, "text-anchor": "end" }, counted(most, "label")));
  return [chart, element("p", { className: "hint" }, "Accuracy with its 95% interval. Stop when the line is level and the band is narrow enough for you.")];
}

function table(caption, head, rows) {
  const row = (cells, tag) => element("tr", {}, ...cells.map((cell, n) => (cell instanceof Node ? cell : element(n ? tag : "th", {}, cell))));
  return element("table", {}, element("caption", {}, caption), row(head, "th"), ...rows.map((cells) => row(cells, "td")));
}

function classTables({ perClass, confusion }) {
  if (!perClass.length) return [];
  const figure = (row, name) => (row[name] == null ? "" : `${percent(row[name])} (${percent(row[`${name}_low`])} to ${percent(row[`${name}_high`])})`);
  const cell = (count, right) => element("td", { className: right ? "right" : "" }, count || "");
  return [
    table("Each class on the random labels, with 95% intervals", ["Class", "Labels", "Recall", "Precision"],
      perClass.map((row) => [row.class, row.labels, figure(row, "recall"), figure(row, "precision")])),
    table("Confusion matrix: your labels in rows, and the model's answers in columns", ["", ...confusion.columns],
      confusion.data.map((counts, r) => [confusion.index[r], ...counts.map((count, c) => cell(count, confusion.columns[c] === confusion.index[r]))])),
  ];
}

function drawTrust(state) {
  byId("headline").textContent = state.headline;
  byId("details").textContent = state.details;
  redraw(byId("curve"), state.curve, () => curve(state.curve));
  redraw(byId("sentences"), state.summary, () => state.summary.map((sentence) => element("p", {}, sentence)));
  redraw(byId("tables"), [state.perClass, state.confusion], () => classTables(state));
}
