// Text from the records reaches the page through text nodes alone.

// Records become a tree of rows: prompts, turns, their calls, and what those calls started.

const root = { children: [] };
const runs = new Map();
const calls = new Map();
const totals = { turns: 0, input: 0, output: 0 };
const pauses = [];
let first, last;

function add(parent, row) {
  const added = { children: [], sections: [], lines: [], badges: [], facts: [], parent, ...row };
  parent.children.push(added);
  return added;
}

const callsLike = (run, key) => calls.get(`${run}/${key}`) ?? calls.set(`${run}/${key}`, []).get(`${run}/${key}`);
const isRunning = call => call.start !== undefined && call.state === "running";
const callAround = (run, key) => callsLike(run ?? null, key).findLast(isRunning) ?? callsLike(run ?? null, key).at(-1);

function runOf(record) {
  if (!runs.has(record.run)) {
    const outer = runs.get(record.parent_run);
    const around = callAround(record.parent_run, record.parent_call) ?? outer?.row;
    const row = around && record.run ? add(around, { kind: "run", name: "Agent", start: record.time }) : root;
    const tokens = { input: 0, output: 0 };
    runs.set(record.run, { id: record.run, row, outer, tokens, turns: 0, asked: [], open: new Set(), told: new Set() });
  }
  return runs.get(record.run);
}

function addCall(run, parent, { key, id, name, arguments: sent = "" }) {
  const call = add(parent, { kind: "call", key, id, name, sent, state: "not started" });
  callsLike(run.id, key).push(call);
  run.open.add(call);
  return call;
}

function addMessage(run, { role, text }, at) {
  const name = { system: "Instructions", developer: "Instructions", user: "Prompt" }[role] ?? "Message";
  add(run.row, { kind: role === "user" ? "prompt" : "note", name, text, sections: [[`Sent as ${role}`, text]], at });
  run.told.add(text);
}

function countTokens(run, input, output) {
  const sum = run?.tokens ?? totals;
  sum.input += input;
  sum.output += output;
  if (run) countTokens(run.outer, input, output);
}

const handlers = {
  run_started(record, run) {
    const known = run.began !== undefined;
    run.began ??= record.time;
    Object.assign(run, { model: record.model, status: undefined, turn: undefined, justResumed: record.resumed });
    if (record.resumed && known) {
      if (run.row === root) pauses.push([run.last, record.time]);
      const text = `after ${duration(record.time - run.last)}`;
      add(run.row, { kind: "note", name: "Resumed", text, at: record.time });
      if (!run.told.has(record.prompt)) addMessage(run, { role: "user", text: record.prompt }, record.time);
      return;
    }
    run.told.add((run.prompt = record.prompt));
    const facts = [`run ${run.id}`];
    if (record.messages > 1) facts.push(`${plural(record.messages - 1, "earlier message")}, not in this trace`);
    const row = { text: record.prompt, sections: [["Prompt", record.prompt]], facts, at: record.time };
    if (run.row === root) add(root, { kind: "prompt", name: record.resumed ? "Resumed" : "Prompt", ...row });
    else Object.assign(run.row, row);
  },

  model_asked(record, run) {
    for (const message of record.added) {
      if (!run.justResumed || !run.told.has(message.text)) addMessage(run, message, record.time);
    }
    run.justResumed = false;
    totals.turns += 1;
    const turn = add(run.row, { kind: "model", name: `Turn ${++run.turns}`, start: record.time, state: "no reply" });
    turn.facts.push(run.model, `${plural(record.messages, "message")} sent`);
    if (record.tools) turn.sections.push(["Tools offered from here on", record.tools.join(", ") || "none"]);
    run.asked.push(turn);
  },

  model_replied({ time, text, calls: made, usage, stop }, run) {
    const turn = (run.turn = run.asked.pop() ?? add(run.row, { kind: "model", name: "Turn", start: time }));
    Object.assign(turn, { end: time, text, usage, state: undefined, hint: made.length && plural(made.length, "call") });
    if (text) turn.sections.unshift(["Reply", text]);
    if (stop !== "end") turn.badges.push(["warn", stop === "length" ? "cut off" : stop]);
    if (usage) countTokens(run, usage.input_tokens, usage.output_tokens);
    for (const call of made) addCall(run, turn, call);
    run.said = text;
  },

  tool_started(record, run) {
    const waiting = callsLike(run.id, record.key).at(-1);
    const parent = callsLike(run.id, record.parent_call).findLast(isRunning) ?? run.row;
    const call = waiting && waiting.start === undefined && !waiting.result ? waiting : addCall(run, parent, record);
    Object.assign(call, { name: record.name, start: record.time, state: "running" });
  },

  tool_finished(record, run) {
    // Equal calls made outside an agent share a key; each result belongs to the one that began when it says.
    const off = call => Math.abs(record.time - record.seconds - call.start) || 0;
    const open = [...run.open].filter(call => call.key === record.key).sort((a, b) => off(a) - off(b));
    const call = open[0] ?? addCall(run, run.row, record);
    run.open.delete(call);
    Object.assign(call, { result: record, state: undefined, end: record.time, at: record.time });
  },

  run_ended({ time, status, output, usage, error, pending = [] }, run) {
    run.status = status;
    // The run's own count also has what no reply here shows, such as the cost of a summary.
    countTokens(run, usage.input_tokens - run.tokens.input, usage.output_tokens - run.tokens.output);
    if (run.row !== root) Object.assign(run.row, { end: time, usage: usage.input_tokens ? usage : undefined });
    for (const turn of run.asked.splice(0)) turn.end = time;
    for (const { key, name } of pending) {
      for (const call of run.open) if (call.key === key) Object.assign(call, { name, state: "needs approval" });
    }
    if (error) {
      const why = [error.status && `HTTP ${error.status}`, error.cause && `caused by ${error.cause}`];
      const text = error.message ?? why.filter(Boolean).join(", ");
      const row = { kind: "note", name: status === "paused" ? "Paused" : error.type, text, at: time };
      const sections = [[error.type, text], ["Text before the failure", error.text]].filter(([, text]) => text);
      add(run.row, { ...row, sections, tone: status === "paused" ? "warn" : "error" });
    } else if (output && output !== run.said) {
      add(run.row, { kind: "prompt", name: "Output", text: output, sections: [["Output", output]], at: time });
    } else if (output && run.turn) {
      run.turn.badges.push(["model", "answer"]);
      run.turn.isAnswer = run.row === root;
    }
  },
};

function take(source) {
  try {
    const record = JSON.parse(source);
    if (record.type === "cut") throw new Error();
    const run = runOf(record);
    handlers[record.type](record, run);
    first = Math.min(first ?? record.time, record.time);
    last = Math.max(last ?? record.time, (run.last = record.time));
  } catch {
    add(root, { kind: "note", tone: "warn", name: "Gap", text: "A record here was cut off or cannot be read." });
  }
}

function describeCall(call) {
  const { result, sent } = call;
  call.text = unescaped(sent);
  call.facts.push(call.id && `id ${call.id}`, result?.exception && `raised ${result.exception}`);
  if (result?.repairs) {
    call.isMended = true;
    call.badges.push(["warn", "mended"]);
    call.lines.push(["mended", result.mended]);
    call.sections.push(["Arguments as sent", sent, "half"], ["Arguments as mended", result.mended, "half json"]);
    call.sections.push(["Repairs", result.repairs.join("\n")]);
  } else {
    call.sections.push(["Arguments as sent", sent, "json"]);
  }
  if (!result) return;
  if (result.error) call.badges.push([(call.tone = "error"), result.error]);
  call.lines.push(["→", result.error ? result.content.replace(/^Error \(\w+\): /, "") : result.content]);
  call.sections.push([result.error ? "Error, as the model read it" : "Result", result.content, "json"]);
  if (result.media) {
    const media = result.media.map(item => [item.name, item.type, plural(item.bytes, "byte")].filter(Boolean).join(", "));
    call.badges.push(["note", `${media.length} media`]);
    call.sections.push(["Media (not stored)", media.join("\n")]);
  }
}

function flatten(parent, depth, rows) {
  for (const row of parent.children) {
    if (row.kind === "call") describeCall(row);
    if (row.state) row.badges.push(["warn", row.state === "running" ? "no result yet" : row.state]);
    if (row.usage) row.facts.push(tokenFacts(row.usage));
    rows.push(Object.assign(row, { depth }));
    flatten(row, depth + 1, rows);
  }
  return rows;
}

// Numbers and text, as they are shown.

const numbers = new Intl.NumberFormat("en");
const number = value => numbers.format(value);
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function duration(seconds) {
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${(seconds / size).toFixed(1)} ${unit}`;
}

function tokenFacts({ input_tokens, output_tokens, cached_tokens, reasoning_tokens }) {
  const part = (count, what) => (count ? ` (${number(count)} ${what})` : "");
  const input = plural(input_tokens, "input token") + part(cached_tokens, "cached");
  return `${input} · ${plural(output_tokens, "output token")}${part(reasoning_tokens, "reasoning")}`;
}

// Some servers escape all but ASCII. Previews and the filter go by the characters; an opened row has what was sent.
function unescaped(text) {
  return text.replace(/\\\\|\\u(?!00[0-7])([0-9a-f]{4})/gi, (all, code) => (code ? String.fromCharCode(parseInt(code, 16)) : all));
}

// Indents by tokens, since JSON.parse and JSON.stringify would round long numbers and drop repeated keys.
function indented(text) {
  if (text.length < 60 || !/^[[{]/.test(text)) return text;
  let depth = 0;
  const newline = step => "\n" + "  ".repeat(Math.min((depth += step), 40));
  const layout = token => {
    if ("[{".includes(token)) return token + newline(1);
    if (token === "]" || token === "}") return newline(-1) + token;
    return token === "," ? token + newline(0) : token === ":" ? ": " : token.trim();
  };
  try {
    JSON.parse(text);
    return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\[\]|\{\}|[[\]{},:]|\s+/g, layout);
  } catch {
    return text;
  }
}

// Time spent waiting for a resume is left out, or it would squeeze all else off the timeline.
const busy = time => pauses.reduce((sum, [from, to]) => sum - Math.max(0, Math.min(time, to) - from), time - first);

// The page.

const $ = selector => document.querySelector(selector);
const FIRST_CHARACTERS = 20000;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

const button = (label, onclick) => Object.assign(make("button", "", label), { onclick });
const preview = text => make("span", "preview", text.slice(0, 300).replace(/\s+/g, " "));

function section([title, text, look = ""]) {
  const shown = look.includes("json") ? indented(text) : text;
  const pre = make("pre", "", shown.slice(0, FIRST_CHARACTERS) || "(empty)");
  const copy = button("Copy", () => navigator.clipboard.writeText(text).then(() => (copy.textContent = "Copied")));
  const more = shown.length > FIRST_CHARACTERS && button(`Show all ${number(text.length)} characters`, () => {
    pre.textContent = shown;
    more.remove();
  });
  return make("section", look, make("h2", "", title, navigator.clipboard && copy), pre, more);
}

function bar(row) {
  if (row.start === undefined) return make("span");
  const [from, to] = [row.start, row.end ?? last].map(time => (100 * busy(time)) / (busy(last) || 1));
  const element = make("span", row.end === undefined ? "bar unfinished" : "bar");
  Object.assign(element.style, { left: `min(${from}%, 100% - 3px)`, width: `${to - from}%` });
  return make("span", "track", element);
}

function draw(row) {
  const badges = row.badges.map(([tone, text]) => make("span", `badge ${tone}`, text));
  const text = row.text || !row.hint ? preview(row.text ?? "") : make("span", "lead", row.hint);
  const what = make("span", "what", make("span", "line", make("span", "name", row.name), ...badges, text));
  what.append(...row.lines.map(([lead, text]) => make("span", "line", make("span", "lead", lead), preview(text))));
  const tokens = row.usage && `${number(row.usage.input_tokens)} in · ${number(row.usage.output_tokens)} out`;
  const took = row.start !== undefined && row.end !== undefined && duration(row.end - row.start);
  const summary = make("summary", "", what, tokens && make("span", "tokens", tokens), make("span", "took", took), bar(row));
  row.element = make("details", `row ${row.kind} ${row.tone ?? ""}`, summary);
  row.element.style.setProperty("--depth", row.depth);
  row.element.ontoggle = () => setOpen(row, row.element.open);
  return row.element;
}

function setOpen(row, open) {
  row.element.open = open;
  if (!open || row.body) return;
  const time = row.start ?? row.at;
  const facts = [time && new Date(time * 1000).toLocaleTimeString(), ...row.facts].filter(Boolean).join(" · ");
  row.body = make("div", "body", ...row.sections.map(section), make("p", "facts", facts));
  row.element.append(row.body);
  highlight(row.body);
}

function drawHeader() {
  const [run] = runs.values();
  const status = run?.began === undefined ? "" : run.status ?? "unfinished";
  const tone = { finished: "good", stopped: "error" }[status] ?? "warn";
  const title = status ? run.prompt.slice(0, 400) || "Run" : rows.length ? "Tool calls" : "An empty trace";
  $("h1").textContent = title;
  document.title = `${title.slice(0, 60)} · fcall trace`;
  const when = first && new Date(first * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
  const about = [run?.model, when, run?.id && `run ${run.id.slice(0, 8)}`].filter(Boolean);
  $("#about").append(status && make("span", `badge ${tone}`, status), ...about.map(text => make("span", "", text)));

  const count = test => rows.filter(test).length;
  const [errors, mended] = [count(kinds.errors), count(kinds.mended)];
  const figures = [
    ["Time", first && duration(busy(last))],
    ["Turns", totals.turns && number(totals.turns)],
    ["Calls", number(count(kinds.calls))],
    ["Errors", number(errors), errors && "error"],
    ["Mended", number(mended), mended && "warn"],
    ["Tokens in", totals.input && number(totals.input)],
    ["Tokens out", totals.output && number(totals.output)],
  ];
  for (const [name, value, tone] of figures) {
    if (value) $("#totals").append(make("div", tone, make("dt", "", name), make("dd", "", value)));
  }
}

// The filter.

const kinds = {
  all: () => true,
  calls: row => row.kind === "call",
  errors: row => row.tone === "error",
  mended: row => row.isMended,
};
let kind = "all";
let words = [];
const found = window.Highlight ? new Highlight() : new Set();
CSS.highlights?.set("found", found);

function matches(row) {
  if (!kinds[kind](row)) return false;
  if (!words.length) return true;
  const texts = [row.name, row.text, row.id, ...[...row.badges, ...row.sections].map(([, text]) => text)];
  row.haystack ??= texts.join("\n").toLowerCase();
  return words.every(word => row.haystack.includes(word));
}

function highlight(element) {
  if (!words.length) return;
  const pattern = new RegExp(words.map(word => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|"), "gi");
  for (const { firstChild: node } of element.querySelectorAll(".name, .preview, pre")) {
    for (const { index, 0: text } of node?.data.matchAll(pattern) ?? []) {
      if (found.size > 2000) return;
      found.add(new StaticRange({ startContainer: node, startOffset: index, endContainer: node, endOffset: index + text.length }));
    }
  }
}

function filter() {
  words = $("#filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const hits = new Set(rows.filter(matches));
  const shown = new Set();
  for (let row of hits) for (; row !== root; row = row.parent) shown.add(row);
  for (const row of rows) {
    row.element.hidden = !shown.has(row);
    row.element.classList.toggle("around", !hits.has(row));
  }
  for (const group of $("main").children) {
    const visible = [...group.children].filter(element => !element.hidden).length;
    group.hidden = !visible;
    group.style.containIntrinsicSize = `auto ${visible * 46}px`;
  }
  found.clear();
  for (const row of [...hits].slice(0, 500)) highlight(row.element);
  $("#count").value = hits.size < rows.length ? `${number(hits.size)} of ${number(rows.length)}` : "";
  $("#nothing").hidden = hits.size > 0 || !rows.length;
}

for (const script of document.querySelectorAll('script[type="application/json"]')) take(script.textContent);
const rows = flatten(root, 0, []);
drawHeader();
// The browser lays out only the groups that are in view.
for (let start = 0; start < rows.length; start += 200) {
  const group = make("div", start ? "rows" : "", ...rows.slice(start, start + 200).map(draw));
  $("main").append(group);
}
for (const row of rows) if (row.isAnswer && (row.text.length > 80 || row.text.includes("\n"))) setOpen(row, true);
filter();

$("#filter").oninput = filter;
for (const choice of $("#kinds").children) {
  choice.onclick = () => {
    kind = choice.value;
    for (const other of $("#kinds").children) other.setAttribute("aria-pressed", other === choice);
    filter();
  };
}
$("#expand").onclick = ({ target }) => {
  const open = target.textContent === "Expand all";
  target.textContent = open ? "Collapse all" : "Expand all";
  for (const row of rows) if (!open || !row.element.hidden) setOpen(row, open);
};
document.onkeydown = event => {
  if (event.key !== "/" || event.target === $("#filter")) return;
  event.preventDefault();
  $("#filter").focus();
};
