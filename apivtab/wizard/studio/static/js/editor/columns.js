// The table's columns: their names, types and date formats.

import { focusOn, h } from "../ui/dom.js";
import { asChoices, badge, button, card, checkbox, choice, iconButton, table, textBox } from "../ui/parts.js";
import { absolute, fromRow } from "./paths.js";

export const TYPES = asChoices("string", "integer", "long", "double", "decimal", "boolean", "date", "datetime", "time");
const DATE_FORMATS = ["unix", "unixms", "dd/MM/yyyy", "MM/dd/yyyy", "yyyyMMdd", "dd/MM/yyyy HH:mm:ss", "rfc2822", "odata"];

/** The columns by their absolute paths. */
export function columnsAt(draft, columns = draft.columns) {
  return new Map(columns.map((column) => [absolute(column.path || column.name, draft), column]));
}

/** A column that is ticked again comes back as it was, and a new one as the wizard would make it. */
export function toggleColumn(editor, node) {
  const { draft } = editor;
  const path = absolute(node.path, draft);
  const ticked = columnsAt(draft).get(path);
  if (ticked) return removeColumn(editor, ticked);
  const plain = {
    name: node.name.replace(/[^\p{L}\p{N}]+/gu, "_") || "value",
    path: fromRow(node.path, draft),
    type: "string",
  };
  const guessed = columnsAt(draft, editor.fields.columns).get(path) ?? { ...plain, aggregate: node.kind !== "value" };
  const { column, index } = editor.unticked.get(`${draft.row_path} ${path}`) ?? {
    column: { ...guessed },
    index: Infinity,
  };
  const taken = new Set(draft.columns.map(({ name }) => name.toLowerCase()));
  for (let [stem, number] = [column.name, 2]; taken.has(column.name.toLowerCase()); number++)
    column.name = `${stem}_${number}`;
  draft.columns.splice(index, 0, column);
}

function removeColumn({ draft, unticked }, column) {
  const index = draft.columns.indexOf(column);
  unticked.set(`${draft.row_path} ${absolute(column.path || column.name, draft)}`, { column, index });
  draft.columns.splice(index, 1);
}

export function columnsCard(editor) {
  const { columns } = editor.draft;
  const add = () => {
    columns.push({ name: "", path: "", type: "string" });
    editor.draw();
    focusOn(`Column ${columns.length} name`);
  };
  const rows = columns.map((column, index) => row(editor, column, `Column ${index + 1}`));
  return card(
    ["Columns", badge(`${columns.length}`)],
    button("Add column", add, { symbol: "plus", kind: "small" }),
    rows.length
      ? h(
          "div.columns-pane",
          { "data-scroll": "columns" },
          table(["Name", "Path", "Type", "Date format", "Key", ""], rows, "columns"),
        )
      : h("p.pad.hint", "Tick fields in the reply to make them columns."),
    h(
      "datalist",
      { id: "date-formats" },
      DATE_FORMATS.map((value) => h("option", { value })),
    ),
  );
}

function row(editor, column, label) {
  const hasFormat = (type) => /date|time/i.test(type);
  const setType = (type) => {
    Object.assign(column, { type, format: hasFormat(type) ? column.format : "" });
    editor.draw();
  };
  const remove = () => {
    removeColumn(editor, column);
    editor.draw();
    if (!focusOn(`Remove ${label.toLowerCase()}`)) focusOn("Add column");
  };
  return [
    textBox(column, "name", `${label} name`, { class: "strong" }),
    textBox(column, "path", `${label} path`, { class: "mono" }),
    choice(column.type, TYPES, `${label} type`, setType),
    hasFormat(column.type) &&
      textBox(column, "format", `${label} date format`, {
        class: "mono",
        placeholder: "ISO 8601",
        list: "date-formats",
      }),
    checkbox(column.key, `${label} is the key`, (key) => (column.key = key)),
    iconButton("x", `Remove ${label.toLowerCase()}`, remove),
  ];
}
