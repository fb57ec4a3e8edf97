// The SQL box, with its rows and the requests that it made.

import { asSentence, call } from "../api.js";
import { store } from "../store.js";
import { codeEditor } from "../ui/code.js";
import { h, redraw } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { button, card, count, empty, notice, pageHead } from "../ui/parts.js";
import { duration, grid, requestLine } from "../ui/results.js";

const lastTyped = new Map();

function quoted(name) {
  const isKeyword = store.profile.tables.some((table) => table.keywords.includes(name));
  return /^[A-Za-z_]\w*$/.test(name) && !isKeyword ? name : `"${name.replaceAll('"', '""')}"`;
}

function queryOf(table) {
  const where = table.required.map((name, index) => `\n${index ? "  AND" : "WHERE"} ${quoted(name)} = ''`).join("");
  return `SELECT *\nFROM ${quoted(table.name)}${where}\nLIMIT 20`;
}

export function sqlPage(tableName) {
  const { name } = store.profile;
  const tables = store.profile.tables.filter((table) => !table.fault);
  const chosen = tables.find((table) => table.name === tableName);
  const text = chosen ? queryOf(chosen) : (lastTyped.get(name) ?? (tables.length ? queryOf(tables[0]) : ""));
  const editor = codeEditor(text, "sql", "SQL statement", (typed) => lastTyped.set(name, typed));
  editor.area.dataset.autofocus = "";
  const [tools, output] = [h("div.tools"), h("div.stack", { "aria-live": "polite" })];
  let running = null;

  async function run() {
    if (running) return;
    running = crypto.randomUUID();
    drawTools();
    const outcome = await call("POST", [name, "sql"], { run: running, sql: editor.area.value }).catch((error) => ({
      error: error.message,
    }));
    running = null;
    drawTools();
    redraw(
      output,
      outcome.error ? notice("error", asSentence(outcome.error)) : results(outcome),
      outcome.requests && requests(outcome),
    );
  }

  function cancel() {
    if (running) call("POST", [name, "sql", "stop"], { run: running });
  }

  function drawTools() {
    const [label, action, symbol] = running ? ["Stop", cancel, "x"] : ["Run", run, "play"];
    const shortcut = h("kbd", running ? "Esc" : "Ctrl+Enter");
    redraw(
      tools,
      running && h("span.spinner"),
      shortcut,
      button(label, action, { symbol, kind: "primary", "data-key": "run" }),
    );
  }

  function insert(word) {
    editor.area.setRangeText(quoted(word), editor.area.selectionStart, editor.area.selectionEnd, "end");
    editor.area.dispatchEvent(new Event("input"));
    editor.area.focus();
  }

  function schema(table, index) {
    const word = (kind) => (column) =>
      h("button.chip", { type: "button", class: kind, onclick: () => insert(column) }, column);
    const open = chosen ? table === chosen : index === 0;
    const words = h("div.chips", table.columns.map(word()), table.inputs.map(word("input")));
    return h("details", { open }, h("summary", icon("table"), table.name), words);
  }

  drawTools();
  redraw(
    output,
    h("section.card", empty("sql", "Run a statement", "Its rows appear here, with each request that it took.")),
  );
  if (chosen && !chosen.required.length) run();
  const boxes = h(
    "div.sql-boxes",
    card("Statement", tools, editor.element),
    card("Tables", null, h("div.schema", tables.map(schema))),
  );
  return {
    title: `SQL on ${name}`,
    element: h("div.page", pageHead(name, "SQL"), boxes, output),
    run,
    cancel,
    leave: cancel,
  };
}

function results({ result, seconds }) {
  const rows = count(result.rows.length, "row");
  const measure = h("span.hint", `${result.cut ? `The first ${rows}` : rows} · ${duration(seconds)}`);
  if (!result.columns.length) return notice("good", "Done. Each run starts afresh, so what this made is gone.");
  const cut =
    result.cut &&
    notice("warning", `There are more than these ${rows}. For all of them, use `, h("code", "apivtab query"), ".");
  return [cut, card("Rows", measure, grid(result, "Result"))];
}

function requests({ requests, request_count }) {
  const lines = requests.map((each) => h("li.request", requestLine(each, count(each.rows, "row"))));
  const total = count(request_count, "request");
  const measure = h("span.hint", request_count > requests.length ? `The first ${requests.length} of ${total}` : total);
  return card(
    "Requests",
    measure,
    lines.length
      ? h("ol.requests", { "aria-label": "Requests", tabindex: 0 }, lines)
      : h("p.pad.hint", "None was sent."),
  );
}
