// The cards of one report. The page chooses what the chip shows; a step, tile and tensor are chosen here.

const MODES = {
  memory: { title: "Memory", format: bytesText, caption: "Live bytes on each tile" },
  compute: { title: "Compute", format: cyclesText, caption: "Cycles that each tile computes and copies" },
  exchange: { title: "Exchange", format: cyclesText, caption: "Cycles that each tile sends or receives" },
  links: { title: "Links", format: cyclesText, caption: "Cycles that each link is busy" },
  tensor: { title: "Tensor", format: bytesText, caption: "Tiles that own part of the tensor" },
};
const DEAREST_SHOWN = 10, MOST_ROOMY_STEPS = 100;

class ReportView {
  constructor(report, page, label) {
    Object.assign(this, { report, page, step: null, tile: report.fullest.tile });
    this.floorplan = new Floorplan(report);
    this.tensor = report.holdings(this.tile, null)[0]?.tensor ?? report.tensors[0];
    this.chip = new Chip(this.floorplan, (tile) => this.choose({ tile }), (cell) => this.hover(cell));
    this.cards = {
      tabs: el("div.toolbar"), scale: el("div"), pointer: el("span.pointer"), tile: el("section.card.tile"),
      tensor: el("section.card.tensor"), timeline: el("section.card.wide"), dearest: el("section.card.wide.dearest"),
    };
    const { tabs, scale, tile, tensor, timeline, dearest } = this.cards, { name, tiles, devices } = report.target;
    this.element = el("article.report", null,
      el("h1.wide", null, `${label}${report.program} on ${name}`,
         el("small", null, `${count(tiles)} tiles${devices > 1 ? ` on ${devices} devices` : ""}`)),
      this.figures(), this.findings(), el("section.card", null, tabs, this.chip.canvas, scale),
      el("div.side", null, tile, tensor), timeline, this.layers(), dearest, this.provenance());
  }

  choose(choice) {
    Object.assign(this, choice);
    this.page.render();
  }

  get mode() {
    return this.page.mode === "links" && !this.report.grid ? "exchange" : this.page.mode;
  }

  values() {
    if (this.mode === "memory") return this.report.memory(this.step);
    if (this.mode !== "tensor") return this.report.busyCycles(this.mode, this.step);
    return this.tensor ? this.report.list(this.tensor.owned) : new Float64Array(this.report.target.tiles);
  }

  render(values, range) {
    this.renderChip(values, range);
    this.renderTile();
    this.renderTensor();
    this.renderTimeline();
    this.renderDearest();
  }

  figures() {
    const { cycles, compute_cycles, exchange_bytes, fits, fullest, target } = this.report;
    const peak = totalOf(MEMORY_PARTS, fullest), limit = target.bytes_per_tile;
    const used = sum(this.report.memory(null).map((bytes) => bytes > 0));
    const figure = (title, value, note) =>
      el("div.card", null, el("span.soft", null, title), el("b", null, value), el("span.soft", null, note));
    return el("section.figures.wide", null,
      figure("Cycles", count(cycles), `${timeText(cycles / target.clock_ghz)} at ${target.clock_ghz} GHz`),
      figure("Computing", percent(compute_cycles, cycles), "of the cycles"),
      figure("Exchanged", bytesText(exchange_bytes), "between tiles"),
      figure("Fullest tile", bytesText(peak), limit === null ? "with no limit" :
             el(fits ? "span.good" : "span.bad", null, `${fits ? "fits in" : "is over"} ${bytesText(limit)}`)),
      figure("Tiles used", count(used), `of ${count(target.tiles)}`));
  }

  findings() {
    const marked = (sentence) => sentence.split("`").map((text, at) => at % 2 ? el("code", null, text) : text);
    return el("section.card.wide.findings", null,
              el("ul", null, this.report.findings.map((sentence) => el("li", null, marked(sentence)))));
  }

  // A click on a layer shows or hides those that nest in it.
  layers() {
    const { layers = [] } = this.report, opened = new Set();
    if (layers.every(({ name }) => name === "(unnamed)")) return null;
    const card = el("section.card.wide.layers"), parentOf = (name) => name.slice(0, Math.max(name.lastIndexOf("/"), 0));
    const isShown = (name) => parentOf(name) === "" || (opened.has(parentOf(name)) && isShown(parentOf(name)));
    const parents = new Set(layers.map(({ name }) => parentOf(name)));
    const all = sum(layers.filter(({ name }) => parentOf(name) === "").map(({ cycles }) => cycles));
    const toggle = (name) => {
      if (!opened.delete(name)) opened.add(name);
      render();
    };
    const rowOf = (layer) => row([
      [parents.has(layer.name) && el("span.soft", null, opened.has(layer.name) ? "▾ " : "▸ "), layer.name],
      count(layer.cycles), percent(layer.cycles, all), bytesText(layer.exchange_bytes), bytesText(layer.stored_bytes),
      bytesText(layer.peak_bytes), percent(layer.share_of_roofline, 1), layer.bound,
    ], parents.has(layer.name) ? clickable(() => toggle(layer.name)) : null);
    const render = () => card.replaceChildren(el("h2", null, "Layers"), table(
      ["Formula", "Cycles", "Share", "Exchanged", "Stored", "Fullest tile", "Of roofline", "Bound by"],
      layers.filter(({ name }) => isShown(name)).map(rowOf)));
    render();
    return card;
  }

  provenance() {
    const { checked, assumed } = this.report.target;
    return el("footer.wide.soft", null, el("p", null, checked ?? "This target has not been checked against silicon."),
              assumed.length > 0 && el("p", null, `Assumed figures: ${assumed.join(", ")}.`));
  }

  renderChip(values, [least, most]) {
    const { mode, report, floorplan, chip } = this, { format, caption } = MODES[mode];
    const limit = (mode === "memory" ? report.target.bytes_per_tile : null) ?? Infinity;
    const palette = Array.from({ length: 256 }, (_, at) => heat(at / 255));
    const colour = (value, tile) => {
      if (value <= 0) return IDLE;
      if (mode === "tensor") return floorplan.colourOf(tile);
      return value > limit ? OVERFULL : palette[most > least ? Math.round(255 * (value - least) / (most - least)) : 128];
    };
    const tab = (key) => el("button", {
      "data-mode": key, "aria-pressed": key === mode, onclick: () => this.page.show(key),
    }, MODES[key].title);
    const zoom = (text, factor, title) => el("button.zoom", { title, onclick: () => chip.magnify(factor) }, text);
    this.cards.tabs.replaceChildren(
      el("div.buttons", null, Object.keys(MODES).filter((key) => key !== "links" || report.grid).map(tab)),
      el("div.buttons", null, zoom("+", 3, "Zoom to the chosen tile"), zoom("−", 1 / 3, "Zoom out")));
    const scope = this.step ? [", in one pass of ", el("code", null, this.step.name)]
                            : [mode === "memory" ? ", at its peak" : ", over the whole run"];
    const bar = el("i", { style: `background: ${most > least ? `linear-gradient(90deg, ${HEAT.map(css)})` : css(heat(0.5))}` });
    const ramp = most > 0 ? [format(least), bar, format(most)] : "None";
    this.cards.pointer.textContent = "Click a tile to see what it holds";
    this.cards.scale.replaceChildren(
      el("div.scale.soft", null, mode !== "tensor" && ramp, most > limit && el("span.bad", null, "■ over the limit"),
         this.cards.pointer),
      el("p.soft.caption", null, caption, mode !== "tensor" && scope));
    chip.show({ values, colour, links: mode === "links" }, this.tile);
  }

  hover(cell) {
    const value = this.chip.valueAt(cell), tile = this.floorplan.tileAt[cell];
    if (value < 0) return;
    this.cards.pointer.textContent = `${tile < 0 ? "Router" : `Tile ${tile}`}: ${MODES[this.mode].format(value)}`;
  }

  renderTile() {
    const { report, tile, step } = this, held = report.holdings(tile, step);
    const owned = (stored) => sum(held.filter((one) => one.tensor.stored === stored).map((one) => one.owned));
    const bytes = {
      variables: owned(true), temporaries: owned(false), exchange_buffers: sum(held.map((one) => one.borrowed)),
    };
    const total = totalOf(MEMORY_PARTS, bytes), room = Math.max(report.target.bytes_per_tile ?? 0, total);
    const rows = held.map(({ tensor, owned, borrowed }) =>
      row([tensor.name, ...[owned, borrowed].map((size) => size > 0 ? bytesText(size) : "–")],
          { ...clickable(() => this.showTensor(tensor)), class: tensor === this.tensor ? "chosen" : "" }));
    const number = el("input", {
      type: "number", min: 0, max: report.target.tiles - 1, value: tile, "aria-label": "Tile number",
      onchange: () => number.checkValidity() && this.choose({ tile: Number(number.value) }),
    });
    this.cards.tile.replaceChildren(
      el("div.toolbar", null, el("h2", null, `Tile ${tile} holds ${bytesText(total)}`), number),
      el("div.stack.meter", null, segments(MEMORY_PARTS, bytes, room)), legend(MEMORY_PARTS, bytes, bytesText),
      el("p.soft", null, `Computes for ${cyclesText(report.busyCycles("compute", step)[tile])} ` +
                         `and exchanges for ${count(report.busyCycles("exchange", step)[tile])}.`),
      el("div.scroll", null, table(["Tensor", "Owned", "Halos and copies"], rows)));
  }

  showTensor(tensor) {
    this.tensor = tensor;
    this.page.show("tensor");
  }

  renderTensor() {
    const { report, tensor } = this;
    if (!tensor) return this.cards.tensor.replaceChildren("There are no tensors.");
    const { layout, axes, rows, columns, tiles } = report.pictures[tensor.picture], owners = report.list(tiles);
    const canvas = el("canvas.picture", { width: columns, height: rows });
    if (owners.length > 0) {
      const image = new ImageData(columns, rows);
      owners.forEach((tile, at) => image.data.set([...this.floorplan.colourOf(tile), 255], 4 * at));
      canvas.getContext("2d").putImageData(image, 0, 0);
      canvas.onclick = ({ offsetX, offsetY }) => {
        const at = (offset, length, samples) => Math.min(Math.floor(offset / length * samples), samples - 1);
        const sample = at(offsetY, canvas.clientHeight, rows) * columns + at(offsetX, canvas.clientWidth, columns);
        this.choose({ tile: owners[sample] });
      };
    }
    const menu = el("select", { "aria-label": "Tensor", onchange: () => this.showTensor(report.tensors[menu.value]) },
                    report.tensors.map((one, at) => el("option", { value: at }, one.name)));
    menu.value = report.tensors.indexOf(tensor);
    const plane = tensor.shape.length > 2 ? `; axes ${axes.join(" and ")} are shown` : "";
    this.cards.tensor.replaceChildren(
      el("div.toolbar", null, el("h2", null, "A tensor, coloured by tile"), menu), canvas,
      el("p.soft", null, `${tensor.dtype} [${tensor.shape.join(", ")}], ${layout}${plane}`));
  }

  stepAttributes(step) {
    return {
      ...clickable(() => this.choose({ step: step === this.step ? null : step })),
      class: step === this.step ? "chosen" : "",
    };
  }

  renderTimeline() {
    const { steps, cycles, parts, fullest } = this.report, isRoomy = steps.length <= MOST_ROOMY_STEPS;
    const peak = totalOf(MEMORY_PARTS, fullest);
    const column = (step) => el("div", {
      ...this.stepAttributes(step), style: `flex-grow: ${1000 * step.total / Math.max(cycles, 1)}`,
      title: `${step.name}\n${cyclesText(step.total)}\nfullest tile: ${bytesText(totalOf(MEMORY_PARTS, step.fullest))}`,
    }, isRoomy && el("div.name", null, step.total < cycles / 25 ? "" : step.name,
                     step.runs > 1 && step.total >= cycles / 25 && el("span.soft", null, ` × ${count(step.runs)}`)),
       el("div.stack", null, segments(CYCLE_PARTS, step.cycles, totalOf(CYCLE_PARTS, step.cycles))),
       el("div.column", null, segments(MEMORY_PARTS, step.fullest, peak)));
    const back = this.step ? el("button.whole-run", { onclick: () => this.choose({ step: null }) }, "Show the whole run")
                           : el("span.soft", null, "Click a step to see it on the chip");
    this.cards.timeline.replaceChildren(
      el("div.toolbar", null, el("h2", null, "Timeline, over the fullest tile's memory"), back),
      legend(CYCLE_PARTS, parts, (part) => percent(part, cycles)),
      el(isRoomy ? "div.timeline.roomy" : "div.timeline", null, steps.map(column)),
      legend(MEMORY_PARTS, (this.step ?? this.report).fullest, bytesText));
  }

  // Steps that differ only in their tensors, as the layers of a network do, share a row.
  renderDearest() {
    const groups = new Map();
    for (const step of this.report.steps) {
      if (!groups.has(step.cost)) groups.set(step.cost, { step, others: -1, runs: 0, total: 0 });
      const group = groups.get(step.cost);
      Object.assign(group, { others: group.others + 1, runs: group.runs + step.runs, total: group.total + step.total });
    }
    const dearest = [...groups.values()].sort((a, b) => b.total - a.total).slice(0, DEAREST_SHOWN);
    const rows = dearest.map(({ step, others, runs, total }) => row([
      [step.name, others > 0 && el("span.soft", null, ` and ${others} like it`)], count(runs),
      count(totalOf(CYCLE_PARTS, step.cycles)), bytesText(step.exchange_bytes), percent(total, this.report.cycles),
      el("div.stack", { style: `width: ${100 * total / Math.max(dearest[0].total, 1)}%` },
         segments(CYCLE_PARTS, step.cycles, totalOf(CYCLE_PARTS, step.cycles))),
    ], this.stepAttributes(step)));
    this.cards.dearest.replaceChildren(el("h2", null, "The dearest steps"),
                                       table(["Step", "Runs", "Cycles each", "Exchanged", "Share", ""], rows));
  }
}
