// Step 3: the first page's rows, and a summary of what Save will write.

import { addressOf, optionNamed, store } from "../store.js";
import { schemeOf, secretsNotice } from "../ui/auth.js";
import { h } from "../ui/dom.js";
import { button, card, count, link } from "../ui/parts.js";
import { grid, requestLog } from "../ui/results.js";
import { pagingTitle, verdictNotice } from "./paging.js";
import { variableOf } from "./parameters.js";

export function firstPageCard({ grid: rows, more, log }, ...tools) {
  const shown = `${rows.cut ? "The first " : ""}${count(rows.rows.length, "row")}`;
  const measure = h("span.hint", more ? `${shown} · paging goes on` : shown);
  return card("First page", [measure, tools], grid(rows, "First page"), requestLog(log));
}

export function previewStep(editor, actions) {
  const again = button("Fetch again", actions.preview, { symbol: "play", kind: "small", title: "Ctrl+Enter" });
  const waiting = h("p.pad.hint", editor.busy ? "Fetching…" : "No rows to show.");
  const isSaved = editor.opened && !editor.dirty;
  const query = link("Query it", addressOf(editor.profile, "sql", editor.title), {
    symbol: "sql",
    kind: "primary",
    "data-key": "finish",
  });
  const save = button(`Save ${editor.file}`, actions.save, { symbol: "check", kind: "primary", "data-key": "finish" });
  return [
    editor.tried ? firstPageCard(editor.tried, again) : card("First page", again, waiting),
    card("Summary", null, h("div.pad.stack", summary(editor))),
    h(
      "div.onward",
      button("Rows and columns", () => actions.goTo("fields"), { symbol: "back" }),
      isSaved ? query : !store.profile.read_only && save,
    ),
  ];
}

function summary(editor) {
  const { draft, options } = editor.form;
  const named = (kind) => draft.parameters.filter((each) => each.kind === kind);
  const input = (each) => (each.value ? `${variableOf(each)} = ${each.value}` : variableOf(each));
  const keys = draft.columns.filter((column) => column.key).map((column) => column.name);
  const scheme = schemeOf(options);
  const facts = {
    Request: h("code", `${draft.method} ${draft.address}`),
    Rows: h("code", draft.row_path || "detected in each reply"),
    Columns: `${draft.columns.length}, ${keys.length ? `keyed by ${keys.join(" and ")}` : "with no key"}`,
    Inputs: named("input").map(input).join(", ") || "None",
    Paging: pagingTitle(draft),
    Auth: scheme.title,
    File: h("code", editor.file),
    "Options to store": Object.keys(options).join(", ") || "None",
  };
  const hasSecrets = scheme.name || named("option").some((each) => optionNamed(variableOf(each))?.value === null);
  return [
    h(
      "dl.summary",
      Object.entries(facts).map(([name, fact]) => h("div", h("dt", name), h("dd", fact))),
    ),
    verdictNotice(editor),
    hasSecrets && secretsNotice(),
  ];
}
