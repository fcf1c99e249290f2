{
  const ROW = 19;
  const NARROWEST = 0.002;
  const LETTERS_ACROSS = 150;
  const graph = byId("flame");

  function toFrame([name, kind, seconds, times, children], parent) {
    const frame = { name, kind, seconds, times, parent };
    frame.children = children.map((child) => toFrame(child, frame));
    return frame;
  }
  const root = toFrame(data.flame, null);

  function box(frame, depth, left, width) {
    const label = frame.name.length > width * LETTERS_ACROSS ? frame.name.split(":").pop() : frame.name;
    const button = element("button", frame.kind, width > 0.02 ? label : "");
    button.setAttribute("aria-label", frame.name);
    Object.assign(button.style, { top: `${depth * ROW}px`, left: `${left * 100}%`, width: `${width * 100}%` });
    const share = `${((frame.seconds / (root.seconds || 1)) * 100).toFixed(1)}% of all`;
    const lines = [frame.name, `${duration(frame.seconds)}, ${share}, ${count(frame.times, "time")}`];
    button.onpointermove = (event) => showTip(event, lines);
    button.onclick = () => focusOn(frame.contents ? { ...frame, children: frame.contents } : frame);
    return button;
  }

  function lump(parent, contents) {
    const sum = (key) => contents.reduce((total, child) => total + child[key], 0);
    const name = `${integer(contents.length)} narrower`;
    return { name, kind: "group", seconds: sum("seconds"), times: sum("times"), parent, children: [], contents };
  }

  // Children too narrow to see become one frame, which a click opens.
  function lumped(frame, narrowest) {
    const wide = frame.children.filter((child) => child.seconds >= narrowest);
    const narrow = frame.children.filter((child) => child.seconds < narrowest);
    if (narrow.length < 2) return frame.children;
    // A crowd of them becomes ten, or opening it would only show the same crowd.
    const size = narrow.length * NARROWEST < 1 ? narrow.length : Math.ceil(narrow.length / 10);
    const chunk = (_, n) => lump(frame, narrow.slice(n * size, (n + 1) * size));
    return [...wide, ...Array.from({ length: Math.ceil(narrow.length / size) }, chunk)];
  }

  function focusOn(focus) {
    const boxes = document.createDocumentFragment();
    const ancestors = [];
    for (let frame = focus.parent; frame; frame = frame.parent) ancestors.unshift(frame);
    ancestors.forEach((frame, depth) => boxes.append(box(frame, depth, 0, 1)));
    let deepest = 0;

    function place(frame, depth, left, width) {
      boxes.append(box(frame, depth, left, width));
      deepest = Math.max(deepest, depth);
      for (const child of lumped(frame, focus.seconds * NARROWEST)) {
        const share = child.seconds / focus.seconds;
        if (share >= NARROWEST) place(child, depth + 1, left, share);
        left += share;
      }
    }

    place(focus, ancestors.length, 0, 1);
    graph.replaceChildren(boxes);
    graph.style.height = `${(deepest + 1) * ROW}px`;
    byId("flame-reset").disabled = focus === root;
    hideTip();
  }

  graph.onpointerleave = hideTip;
  byId("flame-reset").onclick = () => focusOn(root);
  focusOn(root);
}
