{
  const BAR = 17;
  const DEEPEST = 8;
  const palette = getComputedStyle(document.documentElement);
  const colours = Object.fromEntries(
    ["compile", "miss", "load", "failed"].map((name) => [name, palette.getPropertyValue(`--${name}`)]),
  );
  const processOf = (lane) => `${lane.pid} ${lane.host}`;
  const firstEvent = new Map();
  const lanes = data.lanes.map((lane) => {
    const bars = lane.bars
      .map(([start, seconds, depth, miss, row]) => ({ start, seconds, depth, miss, row: rows[row] }))
      .filter((bar) => bar.depth < DEEPEST);
    if (!firstEvent.has(processOf(lane))) firstEvent.set(processOf(lane), bars[0].start);
    return {
      ...lane,
      bars,
      first: firstEvent.get(processOf(lane)),
      end: bars.reduce((end, bar) => Math.max(end, bar.start + bar.seconds), 0),
      depth: bars.reduce((depth, bar) => Math.max(depth, bar.depth), 0),
    };
  });
  const origin = (lane) => (byId("align").checked ? lane.first : 0);
  const longest = (length) => lanes.reduce((most, lane) => Math.max(most, length(lane)), 0.001);
  let view;

  function colourOf({ miss, row }) {
    if (row.outcome === "failed" || row.outcome === "refused") return colours.failed;
    return miss || row.outcome === "interpreted" ? colours.miss : colours[row.outcome];
  }

  function extent(lane, bar, width) {
    const scale = width / (view.to - view.from);
    const left = (bar.start - origin(lane) - view.from) * scale;
    return [left, left + Math.max(bar.seconds * scale, 2)];
  }

  function draw(lane, selection) {
    const { canvas } = lane;
    const width = byId("axis").clientWidth;
    const height = (lane.depth + 1) * BAR;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    canvas.style.height = `${height}px`;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px ui-monospace, Menlo, Consolas, monospace";
    const letter = pen.measureText("m").width;
    const painted = new Map();
    for (const bar of lane.bars) {
      const [start, end] = extent(lane, bar, width);
      if (end < 0 || start > width) continue;
      const [left, right] = [Math.max(start, 0), Math.min(end, width)];
      const colour = colourOf(bar);
      // Thousands of bars can share a pixel. One of each colour is enough.
      if (right - (painted.get(colour + bar.depth) ?? -1) < 1) continue;
      painted.set(colour + bar.depth, right);
      pen.fillStyle = colour;
      pen.fillRect(left, bar.depth * BAR, Math.max(right - left - 1, 1.5), BAR - 1);
      const room = Math.floor((right - left - 7) / letter);
      if (room >= 4) {
        const name = bar.row.function.length > room ? bar.row.function.split(":").pop() : bar.row.function;
        pen.fillStyle = "#1c2430";
        pen.fillText(name.length > room ? `${name.slice(0, room - 1)}\u2026` : name, left + 3, bar.depth * BAR + 12);
      }
    }
    if (selection) {
      pen.fillStyle = "#6888b055";
      pen.fillRect(selection[0], 0, selection[1] - selection[0], height);
    }
  }

  function drawAxis() {
    const length = view.to - view.from;
    const rough = length / Math.max(byId("axis").clientWidth / 100, 1);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= rough);
    const digits = Math.max(0, -Math.floor(Math.log10(step)));
    const ticks = Array.from({ length: Math.floor(length / step) + 1 }, (_, n) => {
      const time = (Math.ceil(view.from / step) + n) * step;
      const tick = element("span", "", `${time.toFixed(digits)} s`);
      tick.style.left = `${((time - view.from) / length) * 100}%`;
      return tick;
    });
    byId("axis").replaceChildren(...ticks.filter((tick) => parseFloat(tick.style.left) < 96));
  }

  function redraw() {
    drawAxis();
    for (const lane of lanes) if (lane.canvas) draw(lane);
  }

  function zoom(range) {
    view = range ?? { from: 0, to: longest((lane) => lane.end - origin(lane)) * 1.005 };
    byId("timeline-reset").disabled = !range;
    redraw();
  }

  function barAt(lane, event) {
    const depth = Math.floor(event.offsetY / BAR);
    const width = lane.canvas.clientWidth;
    return lane.bars.findLast((bar) => {
      if (bar.depth !== depth) return false;
      const [left, right] = extent(lane, bar, width);
      return left - 1 <= event.offsetX && event.offsetX <= right + 1;
    });
  }

  function describe({ row, seconds, miss }) {
    const outcome = `${row.outcome}, ${duration(seconds)}${miss ? ", a miss" : ""}`;
    return [row.function, shortened(row.signature), outcome, ...firstFew(row.reasons.map((reason) => reason.text))];
  }

  function listen(lane) {
    const { canvas } = lane;
    let dragFrom = null;
    canvas.onpointerdown = (event) => {
      dragFrom = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
      hideTip();
    };
    canvas.onpointermove = (event) => {
      if (dragFrom !== null) return draw(lane, [dragFrom, event.offsetX]);
      const bar = barAt(lane, event);
      return bar ? showTip(event, describe(bar)) : hideTip();
    };
    canvas.onpointerup = (event) => {
      if (dragFrom === null) return;
      const timeAt = (x) => view.from + (Math.max(x, 0) / canvas.clientWidth) * (view.to - view.from);
      const [left, right] = [dragFrom, event.offsetX].sort((a, b) => a - b);
      dragFrom = null;
      if (right - left > 4) return zoom({ from: timeAt(left), to: Math.max(timeAt(right), timeAt(left) + 1e-5) });
      draw(lane);
      const bar = barAt(lane, event);
      if (bar) document.dispatchEvent(new CustomEvent("find-row", { detail: bar.row }));
    };
    canvas.onpointercancel = () => {
      dragFrom = null;
      draw(lane);
    };
    canvas.onpointerleave = hideTip;
  }

  function buildLane(lane) {
    const label = element("span", "", `pid ${lane.pid}`, element("span", "faint", ` ${lane.host}`));
    if (lane.name && lane.name !== "MainThread") label.append(element("div", "faint", lane.name));
    label.title = `${lane.host} pid ${lane.pid} ${lane.name}`;
    lane.canvas = element("canvas", "");
    lane.canvas.setAttribute("role", "img");
    lane.canvas.setAttribute("aria-label", `${count(lane.bars.length, "event")} in ${label.title}`);
    listen(lane);
    draw(lane);
    return element("div", "lane", label, lane.canvas);
  }

  // Runs that are far apart would each be a sliver on a common clock.
  byId("align").checked = longest((lane) => lane.end) > 3 * longest((lane) => lane.end - lane.first);
  byId("align").onchange = byId("timeline-reset").onclick = () => zoom(null);
  addEventListener("resize", redraw);
  zoom(null);
  pager(byId("lanes"), 16, buildLane)(lanes);
}
