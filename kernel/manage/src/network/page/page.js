// The box's text enters the page only through textContent, and the page's policy allows no other way.

const PAUSE_MS = 2000;
const LONGEST_PAUSE_MS = 16000;
const PATIENCE_MS = 5000;
const MOST_RULES = 50;

/** @type {Status | undefined} */
let latest;
/** The status that rates are measured from. @type {Status | undefined} */
let earlier;
let answeredAt = 0;

const element = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
const count = new Intl.NumberFormat("en").format;
const clock = (/** @type {number} */ time) => new Date(time).toLocaleString();

/** Leaves text that has not changed alone, so that it stays selected. @param {Element} node @param {Cell} cell */
function put(node, cell) {
  const [text, style] = typeof cell === "string" ? [cell, ""] : cell;
  if (node.textContent !== text) node.textContent = text;
  node.className = style;
}

/** @param {string} id @param {Cell[]} titles @param {Cell[][]} rows */
function fill(id, titles, rows) {
  const table = /** @type {HTMLTableElement} */ (document.getElementById(id));
  const all = rows.length ? [titles, ...rows] : [["None"]];
  while (table.rows.length > all.length) table.deleteRow(-1);
  all.forEach((cells, at) => {
    const row = table.rows[at] ?? table.insertRow();
    if (row.cells.length !== cells.length) row.replaceChildren(...cells.map(() => document.createElement(at ? "td" : "th")));
    cells.forEach((cell, column) => {
      put(row.cells[column], cell);
      row.cells[column].dataset.title = table.rows[0].cells[column].textContent ?? "";
    });
  });
}

/** @param {string} text @returns {Cell} */
const figure = (text) => [text, "figure"];

/** Keeps a name in a right-to-left script from reordering its neighbours. @param {string | null} name */
const named = (name) => (name ? ` \u2068${name}\u2069` : "");

/** @param {number} ms */
function duration(ms) {
  const days = Math.floor(ms / 864e5);
  return (days ? `${days} d ` : "") + new Date(ms).toISOString().slice(11, 19);
}

/** A dash stands for a counter that is new, or was cleared. @param {number} now @param {number | undefined} before */
function rate(now, before, unit = "", factor = 1) {
  if (!latest || !earlier || before === undefined || now < before) return "–";
  const value = (factor * (now - before) * 1000) / Math.max(1, latest.uptime_ms - earlier.uptime_ms);
  const power = Math.min(4, Math.floor(Math.log10(value + 1) / 3));
  return `${Number((value / 1000 ** power).toPrecision(3))} ${["", "k", "M", "G", "T"][power]}${unit}`.trim();
}

/** @param {Status} status */
function showBox({ hostname, version, uptime_ms, forwarding, healthy, problem, failed_ports, policy, connections }) {
  /** @type {[string, string]} */
  const health = healthy ? ["Forwarding", "good"] : forwarding ? ["Degraded", "warn"] : ["Not forwarding", "bad"];
  const about = [`Ringfence ${version}`, `up ${duration(uptime_ms)}`];
  if (policy) about.push(`policy ${policy.hash}`);
  if (connections) about.push(`${count(connections.held)} of ${count(connections.capacity)} connections`);
  const warnings = [];
  if (policy?.differs_from_boot) warnings.push(`The rules have changed since boot. A restart returns to the boot configuration (policy ${policy.boot_hash}).`);
  if (typeof policy?.undo_in_s === "number") warnings.push(`The last change will be undone in ${policy.undo_in_s} s unless it is confirmed.`);
  put(element("name"), hostname ?? location.host);
  put(element("about"), about.join(" · "));
  const failed = failed_ports.map(({ role, address, name, cause }) => `The ${role} port ${address}${named(name)} has failed: ${cause}`);
  put(element("problem"), [(problem ? [problem, ...failed] : failed).join("\n"), "bad"]);
  put(element("policy"), [warnings.join("\n"), "warn"]);
  showHealth(health, "");
}

/** @param {[string, string]} health @param {string} silence */
function showHealth(health, silence) {
  put(element("health"), health);
  put(element("silence"), [silence, "bad"]);
  element("main").className = silence ? "stale" : "";
  document.title = `${element("name").textContent}: ${health[0]}`;
}

/** @param {Status} status */
function showPaths({ wires, bridges, ports, failed_ports, protection, iommu }) {
  const label = (/** @type {string} */ address) => address + named([...ports, ...failed_ports].find((port) => port.address === address)?.name ?? null);
  /** @param {string} kind @returns {(path: Path, index: number) => Cell[]} */
  const row = (kind) => (path, index) => [
    `${kind} ${index + 1}${named(path.name)}${path.addresses === undefined ? "" : `\n${count(path.addresses)} addresses`}`,
    path.ports.map(label).join("\n"),
    path.up ? ["up", "good figure"] : ["down", "bad figure"],
  ];
  fill("paths", ["Path", "Ports", figure("State")], [...wires.map(row("Wire")), ...bridges.map(row("Bridge"))]);
  /** @param {string} style @returns {(text: string) => Cell[]} */
  const line = (style) => (text) => [[text, style]];
  fill("iommu", [`Protection: ${protection}`], [
    ...(iommu.weaknesses.length ? iommu.weaknesses.map(line("warn")) : [line("good")("No known weakness")]),
    ...[`${count(iommu.faults)} DMA faults`, ...iommu.last_faults].map(line(iommu.faults ? "bad" : "")),
  ]);
}

/** @param {Status} status */
function showPorts({ ports }) {
  /** @type {Cell[][]} */
  const drops = [];
  /** @type {Cell[][]} */
  const rows = ports.map((port, index) => {
    const [before, label] = [earlier?.ports[index], port.address + named(port.name)];
    for (const kind of /** @type {const} */ (["drops", "errors"])) {
      for (const [reason, total] of Object.entries(port[kind])) {
        if (total) drops.push([label, reason, figure(count(total)), figure(rate(total, before?.[kind][reason]))]);
      }
    }
    /** @param {"rx" | "tx"} way */
    const traffic = (way) =>
      figure(`${rate(port[`${way}_frames`], before?.[`${way}_frames`], "pps")}\n${rate(port[`${way}_bytes`], before?.[`${way}_bytes`], "bit/s", 8)}`);
    /** @type {Cell} */
    let link = port.link.up ? [port.link.mbps ? `up, ${port.link.mbps / 1000}G` : "up", "good"] : ["no link", "bad"];
    if (port.state !== "running" && port.state !== "watched") link = [port.state, port.role === "unused" ? "" : "warn"];
    return [label, `${port.role}\n${port.model}`, link, traffic("rx"), traffic("tx")];
  });
  fill("ports", ["Port", "Role", "Link", figure("In"), figure("Out")], rows);
  fill("drops", ["Port", "Reason", figure("Total"), figure("Per s")], drops);
}

/** @param {Status} status */
function showRecorder({ record }) {
  element("recorder").hidden = !record;
  if (!record) return;
  const { disk, model, state, problem, recorded, missed, capacity, used } = record;
  fill("record", ["Drive", "State", figure("Recorded"), figure("Missed"), figure("In use")], [[
    disk + named(model),
    [problem ? `${state}\n${problem}` : state, state === "recording" ? "good" : "bad"],
    figure(`${count(recorded)}\n${rate(recorded, earlier?.record?.recorded, "pps")}`),
    [count(missed), missed ? "warn figure" : "figure"],
    figure(capacity ? `${Math.floor((100 * used) / capacity)}% of ${count(capacity / 1e9)} GB` : "–"),
  ]]);
}

function showRules() {
  const all = latest?.rules ?? [];
  // Under another policy, a number may stand for another rule.
  const before = earlier?.policy?.hash === latest?.policy?.hash ? earlier?.rules : undefined;
  const sought = element("find").value.trim().toLowerCase();
  const found = all
    .map((rule, index) => ({ ...rule, index }))
    .filter(({ name, index }) => `${index + 1} ${name ?? ""}`.toLowerCase().includes(sought));
  if (element("busiest").checked) found.sort((one, other) => other.hits - one.hits);
  const rows = found
    .slice(0, MOST_RULES)
    .map(({ name, hits, index }) => [index + 1 + named(name), figure(count(hits)), figure(rate(hits, before?.[index]?.hits))]);
  fill("rules", ["Rule", figure("Hits"), figure("Per s")], rows);
  element("tools").hidden = all.length < 2 && !sought;
  put(element("more"), rows.length < all.length ? `${rows.length} of ${count(all.length)} rules are shown.` : "");
}

/** @param {LogEvent[]} events */
function showEvents(events) {
  /** @type {Record<string, string>} */
  const styles = { error: "bad", warning: "warn" };
  /** @type {Cell[][]} */
  const rows = events.map(({ uptime_ms, level, text }) => [figure(duration(uptime_ms)), level in styles ? [`${level}: ${text}`, styles[level]] : text]);
  fill("events", [figure("Uptime"), "Event"], rows.reverse());
}

/** Gives up on silence, however long an answer takes to come whole. @param {string} path */
async function ask(path) {
  const abort = new AbortController();
  const watch = () => setTimeout(() => abort.abort(), PATIENCE_MS);
  let timer = watch();
  const response = await fetch(path, { signal: abort.signal });
  if (!response.ok) throw response;
  const watched = new TransformStream({
    transform(chunk, out) {
      clearTimeout(timer);
      timer = watch();
      out.enqueue(chunk);
    },
  });
  return new Response(response.body?.pipeThrough(watched)).json();
}

async function refresh() {
  const askedAt = Date.now();
  /** @type {Status} */
  const status = await ask("status");
  // A tab may have been hidden for longer than the box had been up.
  if (latest && status.uptime_ms < Math.max(latest.uptime_ms, 0.99 * (askedAt - answeredAt))) {
    put(element("restart"), [`The box restarted at ${clock(askedAt - status.uptime_ms)}. Its counters began again.`, "warn"]);
    latest = undefined;
  }
  earlier = askedAt - answeredAt < 4 * LONGEST_PAUSE_MS ? latest : undefined;
  [latest, answeredAt] = [status, Date.now()];
  for (const show of [showBox, showPaths, showPorts, showRecorder, showRules]) show(status);
  showEvents((await ask("events")).events);
}

// All clients share the box's limits: ask for one thing at a time, less often of a box that is slow
// or busy, and not at all while nobody looks.
async function follow() {
  for (let pause = PAUSE_MS; ; ) {
    while (document.hidden) await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
    const began = performance.now();
    try {
      await refresh();
      pause = Math.max(PAUSE_MS, 3 * (performance.now() - began));
    } catch (error) {
      const since = latest ? ` What is shown is from ${clock(answeredAt)}.` : "";
      const refused = error instanceof Response;
      if (refused) showHealth(["Refused", "warn"], `The box refuses this page's requests: ${error.statusText}.${since}`);
      else showHealth(["Not answering", "bad"], `The box has stopped answering.${since}`);
      pause = refused ? 2 * pause : PAUSE_MS;
    }
    pause = Math.min(pause, LONGEST_PAUSE_MS);
    await new Promise((due) => setTimeout(due, pause * (0.9 + Math.random() / 5)));
  }
}

element("tools").addEventListener("input", showRules);
follow();
