{
  const { totals } = data;
  const troubles = ["failed", "refused", "interpreted"].filter((name) => totals[name]);
  const tiles = [
    [duration(totals.compile_seconds), `in ${count(totals.compiles, "compile")}`],
    [duration(totals.load_seconds), `in ${count(totals.loads, "load")}`],
    [duration(totals.saved_seconds), "saved by the store"],
    [integer(totals.misses), totals.misses === 1 ? "miss" : "misses"],
    [integer(totals.unstored), "cannot be stored"],
    ...troubles.map((name) => [integer(totals[name]), name]),
    [integer(totals.processes), totals.processes === 1 ? "process" : "processes"],
  ];
  byId("totals").append(...tiles.map(([figure, words]) => element("div", "", element("b", "", figure), words)));
  byId("notes").append(...data.notes.map((note) => element("li", "", note)));
}

{
  const text = (value) => value;
  const code = (value) => element("code", "", value);
  const columns = [
    { title: "Function", key: "function", show: code },
    { title: "Signature", key: "signature", show: (value) => folded(value), style: "wide" },
    { title: "Outcome", key: "outcome", show: text, style: "word" },
    { title: "Times", key: "count", show: integer, style: "number" },
    { title: "Total", key: "seconds", show: duration, style: "number" },
    { title: "Own", key: "own_seconds", show: duration, style: "number" },
    { title: "Saved", key: "saved_seconds", show: (value) => (value ? duration(value) : ""), style: "number" },
    { title: "Why", key: "why", show: (value) => folded(value, "span") },
  ];
  for (const row of rows) {
    const reasons = firstFew(row.reasons.map((reason) => reason.text));
    if (row.unstored) reasons.push(`not stored: ${row.unstored}`);
    if (row.assumed.length) reasons.push(`assumed stable: ${row.assumed.join(", ")}`);
    row.why = reasons.join("; ");
  }
  const cell = (row, column) => element("td", column.style, column.show(row[column.key]));
  const show = pager(byId("rows"), 20, (row) => element("tr", "", ...columns.map((column) => cell(row, column))));
  // The timeline refers to `rows` by position.
  const sorted = [...rows];

  function filter() {
    const wanted = byId("filter").value.toLowerCase();
    const helpers = byId("helpers").checked;
    const words = (row) => `${row.function} ${row.signature} ${row.outcome} ${row.why}`.toLowerCase();
    const listed = sorted.filter((row) => helpers || row.top_level || !row.helper);
    show(wanted ? listed.filter((row) => words(row).includes(wanted)) : listed);
  }

  function sortBy({ key, header, style }) {
    const previous = header.getAttribute("aria-sort");
    const descending = previous ? previous === "ascending" : style === "number";
    for (const column of columns) column.header.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", descending ? "descending" : "ascending");
    sorted.sort((a, b) => ((a[key] > b[key]) - (a[key] < b[key])) * (descending ? -1 : 1));
    filter();
  }

  for (const column of columns) {
    column.header = element("th", column.style, element("button", "", column.title));
    column.header.onclick = () => sortBy(column);
    byId("columns").append(column.header);
  }
  byId("filter").oninput = byId("helpers").onchange = filter;
  document.addEventListener("find-row", ({ detail: row }) => {
    byId("filter").value = `${row.function} ${row.signature}`;
    byId("helpers").checked ||= row.helper && !row.top_level;
    filter();
    byId("rows").scrollIntoView({ block: "nearest" });
  });
  sortBy(columns.find((column) => column.key === "seconds"));
}

{
  function card(name, aside, lines) {
    const title = element("div", "", folded(name), element("span", "faint", ` ${aside}`));
    return element("li", "", title, ...lines.map((line) => element("div", "", line)));
  }

  function variedCard(item) {
    const aside = `${count(item.signatures, "signature")}, ${duration(item.compile_seconds)} of compiling`;
    const lines = Object.entries(item.parameters).map(
      ([name, types]) => `${name} has ${count(types.length, "type")}: ${firstFew(types).map(shortened).join(" | ")}`,
    );
    return card(item.function, aside, lines);
  }

  function missCard(row) {
    const cures = new Set(row.reasons.map((reason) => reason.cure).filter(Boolean));
    const aside = `${row.outcome}, ${count(row.count, "time")}, ${duration(row.seconds)}`;
    return card(`${row.function} ${row.signature}`, aside, [
      ...(row.call_sites.length ? [`called at ${firstFew(row.call_sites).join(", ")}`] : []),
      ...firstFew(row.reasons.map((reason) => reason.text)),
      ...firstFew([...cures]).map((cure) => `cure: ${cure}`),
    ]);
  }

  function groupCard(group) {
    const cost = `${count(group.signatures, "signature")}, ${duration(group.compile_seconds)} of compiling`;
    const title = element("div", "", group.cause, element("span", "faint", ` ${cost}`));
    return element("li", "", title, element("div", "", element("code", "", firstFew(group.functions).join(", "))));
  }

  function list(id, items, build) {
    byId(id).closest("section").hidden = items.length === 0;
    pager(byId(id), 10, build)(items);
  }

  list("varied", data.varied, variedCard);
  list("misses", fromColumns(data.misses), missCard);
  list("unwarmed", fromColumns(data.unwarmed), missCard);
  list("unstored", data.unstored, groupCard);
  list("assumed", data.assumed, groupCard);
  list("uncovered", data.uncovered, (miss) => card(`${miss.function} ${miss.signature}`, "", [miss.cause]));
}

{
  const LONGEST = 2000;
  const box = byId("manifest");
  const lines = data.manifest.split("\n");
  box.closest("section").hidden = !data.manifest;
  byId("other").hidden = data.uncovered.length === 0;
  box.rows = Math.min(lines.length, 20);
  // Laying out a great many lines would stall the page.
  const rest = `# and ${integer(lines.length - 1 - LONGEST)} more lines, which Copy includes`;
  box.value = lines.length > LONGEST + 1 ? [...lines.slice(0, LONGEST), rest].join("\n") : data.manifest;
  // Unlike navigator.clipboard, this also works on a page served over plain HTTP.
  byId("copy").onclick = () => {
    const fill = (event) => {
      event.clipboardData.setData("text/plain", data.manifest);
      event.preventDefault();
      byId("copy").textContent = "Copied";
    };
    box.select();
    document.addEventListener("copy", fill);
    document.execCommand("copy");
    document.removeEventListener("copy", fill);
  };
}
