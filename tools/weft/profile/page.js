// Draws the page from the JSON that json.cpp puts into it. Names come from the user's program, so they only ever
// become text nodes.
"use strict";

const byId = id => document.getElementById(id);
const profile = JSON.parse(byId("data").textContent);

// In the order of Timeline::Phase.
const [ABSENT, COMPUTING, COMMUNICATING, WAITING, LATE] = [0, 1, 2, 3, 4];
const PHASES = [
  {colour: "panel", words: "before MPI_Init or after MPI_Finalize"},
  {colour: "computing", words: "computing"},
  {colour: "communicating", words: "communicating"},
  {colour: "waiting", words: "waiting for a late rank"},
  {colour: "late", words: "late: others wait for it"},
];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const count = number => number.toLocaleString("en-US");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const digits = value => value >= 100 ? count(Math.round(value)) : value.toPrecision(3);
const timeUnit = seconds => seconds >= 1 ? [1, "s"] : seconds >= 1e-3 ? [1e-3, "ms"] : [1e-6, "\u00b5s"];

function time(seconds) {
  const [unit, name] = timeUnit(seconds);
  return seconds > 0 ? `${digits(seconds / unit)} ${name}` : "0";
}

function bytes(number) {
  const unit = clamp(Math.floor(Math.log2(number) / 10), 0, 5);
  return unit === 0 ? `${count(number)} B` : `${digits(number / 1024 ** unit)} ${"KMGTP"[unit - 1]}iB`;
}

function percent(part, whole = 1) {
  const value = whole > 0 ? 100 * part / whole : 0;
  return value > 0 && value < 0.1 ? "<0.1%" : `${value.toFixed(value > 0 && value < 9.95 ? 1 : 0)}%`;
}

function siteWords(id) {
  const site = profile.sites[id];
  return !site ? "the end of the job" : site.at ? `${site.call} at ${site.at}` : site.call;
}

const colour = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const rgb = name => [1, 3, 5].map(at => parseInt(colour(name).slice(at, at + 2), 16));
const mix = (from, to, part) => from.map((value, i) => value + (to[i] - value) * part);

function coloured(tag, phase) {
  const made = element(tag);
  made.style.background = `var(--${PHASES[phase].colour})`;
  return made;
}

// `parts` are pairs of a phase and an amount.
function fillBar(bar, parts, whole) {
  for (const [phase, amount] of parts) {
    const piece = bar.appendChild(coloured("div", phase));
    piece.style.width = `${whole > 0 ? 100 * Math.max(amount, 0) / whole : 0}%`;
  }
  return bar;
}
const bar = (parts, whole) => fillBar(element("div", "bar"), parts, whole);
const phasesOf = (all, mpi, waiting) => [[COMPUTING, all - mpi], [COMMUNICATING, mpi - waiting], [WAITING, waiting]];

function showTooltip(event, text) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !text;
  tooltip.textContent = text;
  tooltip.style.left = tooltip.style.top = "0";
  tooltip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tooltip.offsetWidth - 20)}px`;
  tooltip.style.top = `${clamp(event.clientY + 14, 0, innerHeight - tooltip.offsetHeight - 4)}px`;
}

// Returns a cleared context that counts in CSS pixels.
function contextOf(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  context.fillStyle = colour("quiet");
  return context;
}

function label(context, text, x, y, align) {
  context.textAlign = align;
  context.fillText(text, x, y);
}

// Round values from `first` to `last`, about `most` of them at most.
function ticks(first, last, most, leastStep = 0) {
  const rough = Math.max((last - first) / most, leastStep, 1e-10), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough * 0.999);
  const values = [];
  for (let i = Math.ceil(first / step); i * step <= last; ++i) values.push(i * step);
  return values;
}

function showSummary() {
  document.title = `${profile.program}: MPI profile`;
  byId("program").textContent = profile.program;
  byId("job").textContent = `${counted(profile.size, "rank")} on ${counted(profile.hosts, "host")}, ` +
    `${time(profile.seconds)}, ${percent(profile.mpi_seconds, profile.rank_seconds)} of it in MPI`;
  const parts = phasesOf(profile.rank_seconds, profile.mpi_seconds, profile.waiting_seconds);
  fillBar(byId("shares"), parts, profile.rank_seconds);
  byId("share-labels").append(...parts.map(([phase, seconds]) => element(
    "span", "", coloured("i", phase), element("b", "", percent(seconds, profile.rank_seconds)),
    ` ${PHASES[phase].words}`)));
  byId("notes").append(...profile.notes.map(note => element("li", "", note)));
  byId("footer").textContent = "Made by Weft. Times in tables are sums over ranks. Waiting time and the timeline " +
    `come from a sample of every rank each ${time(profile.sample_seconds)}; the other figures are measured.` +
    (profile.clock_error_seconds > 0 ? ` The hosts' clocks were aligned to ${time(profile.clock_error_seconds)}.` : "");
}

// Sets the places that a sentence names in the code font.
function withPlaces(sentence) {
  const places = [...new Set(profile.sites.flatMap(site => [site.at, ...site.callers]))]
    .filter(place => place && sentence.includes(place)).sort((a, b) => b.length - a.length);
  const split = (text, [place, ...others]) => place === undefined ? [text] :
    text.split(place).flatMap((piece, i) => [...(i > 0 ? [element("code", "", place)] : []), ...split(piece, others)]);
  return split(sentence, places);
}

function showFindings() {
  for (const finding of profile.findings) {
    const isMinor = finding.share < 0.01;
    byId("findings").append(element(
      "li", isMinor ? "minor" : finding.kind,
      element("p", "share quiet", element("b", "", percent(finding.share)),
              isMinor ? "of the time, so there is little to gain" : "of all ranks' time"),
      element("h3", "", finding.title),
      element("p", "", ...withPlaces(finding.detail)),
      element("p", "advice", finding.advice)));
  }
  if (profile.findings.length === 0)
    byId("findings").replaceWith(element("p", "quiet", "The job spent no time in MPI."));
}

class Timeline {
  constructor(canvas) {
    this.canvas = canvas;
    this.ranks = profile.timeline_ranks;
    this.columns = profile.timeline_columns;
    this.rows = profile.timeline_rows.map(runs => {
      const row = new Uint32Array(this.columns);
      for (let i = 0, at = 0; i < runs.length; at += runs[i + 1], i += 2) row.fill(runs[i], at, at + runs[i + 1]);
      return row;
    });
    this.phases = Uint8Array.from(profile.timeline_states, state => state[0]);
    this.whole = this.view = {column: 0, columns: this.columns, row: 0, rows: this.rows.length};
    canvas.onpointerdown = event => {
      this.dragStart = event;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = event =>
      this.dragStart ? this.drawSelection(event) : showTooltip(event, this.describe(event));
    canvas.onpointerup = event => this.zoom(event);
    canvas.onpointercancel = () => this.show(this.view);
    canvas.onpointerleave = event => showTooltip(event, "");
    canvas.ondblclick = byId("whole-run").onclick = () => this.show(this.whole);
    byId("phases").append(...[COMPUTING, LATE, WAITING, COMMUNICATING].map(
      phase => element("span", "", coloured("i", phase), PHASES[phase].words)));
    byId("timeline-hint").textContent = "Point at a rank to see its call. Drag to zoom." +
      (this.ranks.length > 40 ? " Arrows mark the ranks that are waited for most." : "") +
      (this.ranks.length < profile.size ?
        ` This shows ${count(this.ranks.length)} of the ranks, including those.` : "");
  }

  show(view) {
    this.view = view;
    this.dragStart = null;
    byId("whole-run").hidden = view === this.whole;
    this.draw();
  }

  draw() {
    const {view} = this, all = this.rows.length;
    const height = all <= 16 ? all * clamp(Math.floor(200 / all), 18, 32) : clamp(all * 10, 300, 400);
    const context = contextOf(this.canvas, height + 28);
    const left = context.measureText(`rank ${profile.size}`).width + 10;
    const plot = this.plot = {left, top: 6, width: Math.max(this.canvas.clientWidth - left, 1), height};
    if (view.columns === 0 || view.rows === 0) return;
    const scaled = length => Math.max(Math.round(length * devicePixelRatio), 1);
    context.putImageData(this.paint(scaled(plot.width), scaled(height)), scaled(left), scaled(plot.top));

    const rowHeight = height / view.rows;
    for (const row of ticks(view.row, view.row + view.rows - 1, height / (rowHeight >= 15 ? 15 : 30), 1))
      label(context, `rank ${this.ranks[row]}`, left - 8, plot.top + (row - view.row + 0.5) * rowHeight, "right");
    if (rowHeight < 10) this.markLateRanks(context, rowHeight);
    const [first, last] = [view.column, view.column + view.columns].map(at => at * profile.timeline_column_seconds);
    const [unit, name] = timeUnit(last);
    for (const tick of ticks(first, last, plot.width / 90)) {
      const x = left + (tick - first) / (last - first) * plot.width;
      context.fillRect(Math.round(x), plot.top + height, 1, 4);
      label(context, `${+(tick / unit).toPrecision(7)} ${name}`, x, plot.top + height + 14,
            x > left + plot.width - 30 ? "right" : "center");
    }
    this.picture = context.getImageData(0, 0, this.canvas.width, this.canvas.height);
  }

  // A thin row is easily overlooked, so the ranks that are waited for far more than the rest get an arrow.
  markLateRanks(context, rowHeight) {
    const {view, plot} = this, least = profile.waiting_seconds * Math.max(4 / profile.size, 0.005);
    const late = new Set(profile.ranks.filter(rank => rank.waited_for_seconds > least).map(rank => rank.rank));
    context.save();
    context.fillStyle = colour("late");
    for (let row = 0; row < view.rows; ++row) {
      const y = plot.top + (row + 0.5) * rowHeight;
      if (late.has(this.ranks[view.row + row])) context.fill(new Path2D(`M${plot.left} ${y} l-7 -4 v8 z`));
    }
    context.restore();
  }

  // A pixel gets the mean colour of the samples in it. The latest of its ranks shows in full, so that one late rank
  // among a thousand can be seen. A tall row has room to show its phases one above the other instead.
  paint(width, height) {
    const {view} = this, image = new ImageData(width, height), colours = PHASES.map(phase => rgb(phase.colour));
    const span = (index, parts, first, total) => {
      const start = Math.floor(index * total / parts);
      return [first + start, first + Math.max(Math.floor((index + 1) * total / parts), start + 1)];
    };
    const bands = Math.min(view.rows, height), isTall = height / bands >= 10 * devicePixelRatio;
    for (let band = 0; band < bands; ++band) {
      const [firstRow, endRow] = span(band, bands, view.row, view.rows);
      const [top, end] = span(band, bands, 0, height), bottom = isTall ? end - Math.round(2 * devicePixelRatio) : end;
      for (let x = 0; x < width; ++x) {
        const [firstColumn, endColumn] = span(x, width, view.column, view.columns), counts = [0, 0, 0, 0, 0];
        let mostLate = 0;
        for (let row = firstRow; row < endRow; ++row) {
          const lateBefore = counts[LATE];
          for (let column = firstColumn; column < endColumn; ++column) ++counts[this.phases[this.rows[row][column]]];
          mostLate = Math.max(mostLate, counts[LATE] - lateBefore);
        }
        const total = (endRow - firstRow) * (endColumn - firstColumn);
        const fill = (from, to, [red, green, blue]) => {
          for (let y = Math.round(from); y < Math.round(to); ++y)
            image.data.set([red, green, blue, 255], 4 * (y * width + x));
        };
        if (isTall) {
          let y = top;
          for (const phase of [ABSENT, COMPUTING, LATE, WAITING, COMMUNICATING])
            fill(y, y += (bottom - top) * counts[phase] / total, colours[phase]);
        } else {
          const others = Math.max(total - counts[LATE], 1);
          const mean = [0, 1, 2].map(
            i => counts.slice(0, LATE).reduce((sum, n, phase) => sum + n * colours[phase][i], 0) / others);
          fill(top, bottom, mix(mean, colours[LATE], mostLate / (endColumn - firstColumn)));
        }
      }
    }
    return image;
  }

  cellAt(event) {
    const {view, plot} = this, box = this.canvas.getBoundingClientRect();
    const x = (event.clientX - box.left - plot.left) / plot.width;
    const y = (event.clientY - box.top - plot.top) / plot.height;
    return {column: view.column + clamp(Math.floor(x * view.columns), 0, view.columns - 1),
            row: view.row + clamp(Math.floor(y * view.rows), 0, view.rows - 1),
            isInside: x >= 0 && y >= 0 && y < 1 && view.columns > 0 && view.rows > 0};
  }

  describe(event) {
    const {column, row, isInside} = this.cellAt(event);
    if (!isInside) return "";
    const [phase, site, previous, late] = profile.timeline_states[this.rows[row][column]];
    const what = phase === WAITING ? `waiting for rank ${late}` : PHASES[phase].words;
    const where = phase === ABSENT ? "" : previous === null ? `\nin ${siteWords(site)}` :
      `\nafter ${siteWords(previous)}\nbefore ${siteWords(site)}`;
    return `Rank ${this.ranks[row]} at ${time(column * profile.timeline_column_seconds)}, ${what}${where}`;
  }

  // A drag along one axis keeps all of the other. Returns null for a click.
  selection(event) {
    const from = this.cellAt(this.dragStart), to = this.cellAt(event), view = {...this.view};
    const isWide = Math.abs(event.clientX - this.dragStart.clientX) > 6;
    const isTall = Math.abs(event.clientY - this.dragStart.clientY) > 12 && this.rows.length > 16;
    if (isWide) [view.column, view.columns] = [Math.min(from.column, to.column), Math.abs(to.column - from.column) + 1];
    if (isTall) [view.row, view.rows] = [Math.min(from.row, to.row), Math.abs(to.row - from.row) + 1];
    return (isWide || isTall) && this.picture ? view : null;
  }

  drawSelection(event) {
    const chosen = this.selection(event), {view, plot} = this, context = this.canvas.getContext("2d");
    showTooltip(event, "");
    if (!chosen) return;
    const [x, y] = [plot.width / view.columns, plot.height / view.rows];
    context.putImageData(this.picture, 0, 0);
    context.fillStyle = `${colour("text")}40`;
    context.fillRect(plot.left + (chosen.column - view.column) * x, plot.top + (chosen.row - view.row) * y,
                     chosen.columns * x, chosen.rows * y);
  }

  zoom(event) {
    if (this.dragStart) this.show(this.selection(event) ?? this.view);
  }
}

class Traffic {
  constructor(canvas) {
    this.canvas = canvas;
    this.step = profile.traffic_step;
    this.side = Math.ceil(profile.size / this.step);
    this.cells = new Map(
      profile.traffic_cells.map(([from, to, messages, size]) => [from * this.side + to, {messages, bytes: size}]));
    this.measure = "bytes";
    for (const measure of ["bytes", "messages"]) {
      const button = byId("traffic-measure").appendChild(element("button", "", measure));
      button.onclick = () => {
        this.measure = measure;
        this.draw();
      };
    }
    canvas.onpointermove = event => showTooltip(event, this.describe(event));
    canvas.onpointerleave = event => showTooltip(event, "");
    const sum = measure => [...this.cells.values()].reduce((total, cell) => total + cell[measure], 0);
    canvas.hidden = byId("traffic-measure").hidden = this.cells.size === 0;
    byId("traffic-hint").textContent = this.cells.size === 0 ?
      "The job made no point-to-point or one-sided transfers." :
      `${bytes(sum("bytes"))} in ${counted(sum("messages"), "message")}, without collectives.` +
      (this.step > 1 ? ` A cell is ${this.step} by ${this.step} ranks.` : "");
  }

  draw() {
    if (this.cells.size === 0) return;
    for (const button of byId("traffic-measure").children) button.ariaPressed = button.textContent === this.measure;
    const left = 26 + 8 * String(profile.size - 1).length, top = 36;
    const size = clamp(this.canvas.clientWidth - left - 8, 50, 420), cell = size / this.side;
    const context = contextOf(this.canvas, top + size + 30);
    this.plot = {left, top, cell};
    for (const rank of ticks(0, profile.size - 1, 8, 1)) {
      const at = (rank + 0.5) / this.step * cell;
      label(context, rank, left + at, top - 8, "center");
      label(context, rank, left - 6, top + at, "right");
    }
    label(context, "receiver", left + size / 2, 10, "center");
    context.save();
    context.rotate(-Math.PI / 2);
    label(context, "sender", -top - size / 2, 7, "center");
    context.restore();

    // The scale is logarithmic, over at least a factor of ten.
    const values = [...this.cells.values()].map(each => Math.max(each[this.measure], 1));
    const most = values.reduce((a, b) => Math.max(a, b)), least = values.reduce((a, b) => Math.min(a, b), most / 10);
    const words = value => this.measure === "bytes" ? bytes(Math.round(value)) : count(Math.round(value));
    const [pale, strong] = [rgb("least-traffic"), rgb("most-traffic")], y = top + size + 18;
    const shade = part => `rgb(${mix(pale, strong, part).map(Math.round)})`;
    label(context, words(least), left + size / 4 - 6, y, "right");
    label(context, words(most), left + size * 3 / 4 + 6, y, "left");
    for (let x = 0; x < size / 2; ++x) {
      context.fillStyle = shade(x / (size / 2));
      context.fillRect(Math.round(left + size / 4) + x, y - 4, 1.5, 8);
    }
    context.strokeStyle = colour("line");
    context.strokeRect(left - 0.5, top - 0.5, size + 1, size + 1);
    const drawn = Math.max(cell - (cell > 8 ? 1 : 0), 2);
    for (const [key, each] of this.cells) {
      const part = Math.log(Math.max(each[this.measure], 1) / least) / Math.log(most / least);
      const [x, y] = [left + key % this.side * cell, top + Math.floor(key / this.side) * cell];
      context.fillStyle = shade(part);
      context.fillRect(Math.round(x), Math.round(y),
                       Math.round(x + drawn) - Math.round(x), Math.round(y + drawn) - Math.round(y));
      context.fillStyle = colour(part > 0.5 ? "panel" : "text");
      if (cell >= 60) label(context, words(each[this.measure]), x + cell / 2, y + cell / 2, "center");
    }
  }

  describe(event) {
    const {left, top, cell} = this.plot, box = this.canvas.getBoundingClientRect();
    const from = Math.floor((event.clientY - box.top - top) / cell);
    const to = Math.floor((event.clientX - box.left - left) / cell);
    if (Math.min(from, to) < 0 || Math.max(from, to) >= this.side) return "";
    const ranks = index => this.step === 1 ? `rank ${index}` :
      `ranks ${index * this.step}-${Math.min((index + 1) * this.step, profile.size) - 1}`;
    const found = this.cells.get(from * this.side + to);
    return `From ${ranks(from)} to ${ranks(to)}\n` +
      (found ? `${bytes(found.bytes)} in ${counted(found.messages, "message")}` : "nothing");
  }
}

// A column has a `title`, a `value` to sort a row by, and either a `format` for that value or a `cell` for the row.
function showTable(id, rows, columns, sortTitle, shown) {
  let sorted = columns.find(column => column.title === sortTitle), isAscending = Boolean(sorted.ascends);
  const draw = () => {
    const compare = (a, b) => (a > b) - (a < b);
    const ordered = [...rows].sort((a, b) => compare(sorted.value(a), sorted.value(b)) * (isAscending ? 1 : -1));
    const head = element("tr", "", ...columns.map(column => {
      const cell = element("th", column.format && "number", element("button", "", column.title));
      if (column === sorted) cell.ariaSort = isAscending ? "ascending" : "descending";
      cell.firstChild.onclick = () => {
        isAscending = column === sorted ? !isAscending : Boolean(column.ascends);
        sorted = column;
        draw();
      };
      return cell;
    }));
    const body = ordered.slice(0, shown).map(row => element("tr", "", ...columns.map(column => column.format ?
      element("td", "number", column.format(column.value(row))) : element("td", "", column.cell(row)))));
    byId(id).replaceChildren(rows.length > 0 ? element("table", "", head, ...body) : element("p", "quiet", "None."));
    if (rows.length <= shown) return;
    byId(id).appendChild(element("button", "", `Show more of the ${count(rows.length)}`)).onclick = () => {
      shown *= 4;
      draw();
    };
  };
  draw();
}

function showRanks() {
  const longest = profile.ranks.reduce((most, rank) => Math.max(most, rank.seconds), 0);
  showTable("ranks", profile.ranks, [
    {title: "Rank", value: rank => rank.rank, format: String, ascends: true},
    {title: "Host", value: rank => rank.host, cell: rank => rank.host, ascends: true},
    {title: "Time", value: rank => rank.seconds - rank.mpi_seconds,
     cell: rank => bar(phasesOf(rank.seconds, rank.mpi_seconds, rank.waiting_seconds), longest)},
    {title: "In MPI", value: rank => rank.mpi_seconds, format: time},
    {title: "Waiting", value: rank => rank.waiting_seconds, format: time},
    {title: "Waited for", value: rank => rank.waited_for_seconds, format: time},
    {title: "Sent", value: rank => rank.bytes_sent, format: bytes},
    {title: "Received", value: rank => rank.bytes_received, format: bytes},
  ], profile.size > 12 ? "Waited for" : "Rank", 12);
}

function showLateCode() {
  showTable("late", profile.late, [
    {title: "Code", value: code => code.code, ascends: true,
     cell: code => element("span", "", ...withPlaces(code.code))},
    {title: "Mostly on", value: code => code.mostly, cell: code => code.mostly, ascends: true},
    {title: "Others waited in", value: code => siteWords(code.waited_in[0].site), ascends: true,
     cell: code => element("span", "", ...withPlaces(siteWords(code.waited_in[0].site)))},
    {title: "Waiting", value: code => code.seconds, format: time},
    {title: "Share", value: code => code.seconds / profile.rank_seconds, format: percent},
  ], "Waiting", 5);
}

function placeWithCallers(site) {
  const from = caller => [element("span", "quiet", " from "), element("code", "", caller)];
  const [first, ...others] = site.callers;
  const line = [element("code", "", site.at), ...(first ? from(first) : [])];
  return others.length === 0 ? element("span", "", ...line) :
    element("details", "", element("summary", "", ...line),
            ...others.map(caller => element("div", "", ...from(caller))));
}

function showSites() {
  const sites = profile.sites.filter(site => site.calls > 0);
  const longest = sites.reduce((most, site) => Math.max(most, site.seconds), 0);
  showTable("sites", sites, [
    {title: "Call", value: site => site.call, cell: site => site.call, ascends: true},
    {title: "Place and callers", value: site => site.at, cell: placeWithCallers, ascends: true},
    {title: "Calls", value: site => site.calls, format: count},
    {title: "Bytes", value: site => site.bytes, format: value => value > 0 ? bytes(value) : ""},
    {title: "Longest", value: site => site.longest_seconds, format: time},
    {title: "Waiting", value: site => site.waiting_seconds, format: time},
    {title: "Time", value: site => site.seconds, format: time},
    {title: "Communicating, waiting", value: site => site.seconds - site.waiting_seconds,
     cell: site => bar(phasesOf(site.seconds, site.seconds, site.waiting_seconds), longest)},
  ], "Time", 12);
}

showSummary();
showFindings();
showRanks();
showLateCode();
showSites();
const charts = [new Timeline(byId("timeline")), new Traffic(byId("traffic"))];
const drawCharts = () => charts.forEach(chart => chart.draw());
drawCharts();
addEventListener("resize", drawCharts);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
