// The request's parameters: where each goes, and where its value comes from.

import { optionNamed } from "../store.js";
import { optionBox } from "../ui/auth.js";
import { focusOn, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { badge, button, checkbox, choice, iconButton, table, textBox } from "../ui/parts.js";
import { TYPES } from "./columns.js";

const HEADINGS = ["Name", "Sent in", "Comes from", "Value", "Value to try", "Name in SQL", "Type", "Required", ""];
const PLACES = { query: "Query", path: "Path", header: "Header", body: "Body" };
const KINDS = { input: "Input", constant: "Constant", option: "Connection", refdate: "Reference date" };
const VALUE_HINTS = { input: "Default", constant: "Value", refdate: "YYYY-MM-DD" };

/** As `Parameter.variable` on the server. */
export function variableOf({ alias, name }) {
  const text = (alias || name).trim();
  const word = /^[\p{L}\p{N}_]+$/u.test(text) ? text : text.replace(/[^\p{L}\p{N}_]+/gu, "_").replace(/^_+|_+$/g, "");
  return word.replace(/^\d/, "_$&") || "value";
}

export function parametersTab(editor) {
  const { parameters } = editor.draft;
  const add = () => {
    parameters.push({ name: "", place: "query", kind: "input", value: "", type: "string" });
    editor.draw();
    focusOn(`Parameter ${parameters.length} name`);
  };
  const rows = parameters.map((parameter, index) => row(editor, parameter, `Parameter ${index + 1}`));
  const hint = parameters.length
    ? "WHERE sets an input. A connection value is an option of the profile. In the path and the body, write {name}."
    : "Those in a pasted address appear here, and its credentials become secrets.";
  return [
    rows.length > 0 && h("div.wide", table(HEADINGS, rows, "parameters")),
    h("div.pad.inline", button("Add parameter", add, { symbol: "plus" }), h("span.hint", hint)),
  ];
}

function row(editor, parameter, label) {
  const { draft, options } = editor.form;
  const set = (name) => (value) => {
    parameter[name] = value;
    editor.draw();
  };
  const remove = () => {
    draft.parameters.splice(draft.parameters.indexOf(parameter), 1);
    if (parameter.kind === "option") delete options[variableOf(parameter)];
    editor.draw();
    focusOn("Add parameter");
  };
  const isSecret =
    parameter.secret || parameter.place === "header" || optionNamed(variableOf(parameter))?.value === null;
  const isScripts =
    parameter.origin != null &&
    parameter.place === "path" &&
    !draft.address.toLowerCase().includes(`{${parameter.name.toLowerCase()}}`);
  // An option's box is bound to its name, so a value that is waiting to be sent follows a change of name.
  const rename = ({ target }) => {
    const old = variableOf(parameter);
    parameter.name = target.value;
    if (parameter.kind !== "option") return;
    const waiting = options[old];
    delete options[old];
    if (waiting !== undefined) options[variableOf(parameter)] = waiting;
    editor.draw();
  };
  const value =
    parameter.kind === "option"
      ? optionBox(variableOf(parameter), `${label} value`, options, { secret: isSecret, example: "Value" })
      : textBox(parameter, "value", `${label} value`, { placeholder: VALUE_HINTS[parameter.kind] });
  const box = h("div.inline", parameter.prefix && h("code.prefix", parameter.prefix), value);
  const inputCells = () => [
    box,
    textBox(parameter, "example", `${label} value to try`),
    textBox(parameter, "alias", `${label} name in SQL`, { class: "mono", placeholder: "The same" }),
    choice(parameter.type, TYPES, `${label} type`, set("type")),
    checkbox(parameter.required, `${label} is required`, set("required")),
  ];
  if (parameter.kind === "option") {
    const mark = h("label.inline", checkbox(isSecret, `${label} is secret`, set("secret")), "Secret");
    box.append(parameter.place === "header" ? badge([icon("lock"), "Secret"]) : mark);
  }
  return [
    textBox(parameter, "name", `${label} name`, { class: "mono", oninput: rename }),
    choice(parameter.place, isScripts ? { ...PLACES, path: "Script" } : PLACES, `${label} place`, set("place")),
    choice(parameter.kind, KINDS, `${label} source`, set("kind")),
    ...(parameter.kind === "input" ? inputCells() : [h("td", { colspan: 5 }, box)]),
    iconButton("x", `Remove ${label.toLowerCase()}`, remove),
  ];
}
