// Step 1: what to ask the API, and what it answered.

import { asSentence } from "../api.js";
import { store } from "../store.js";
import { authFields, schemeOf } from "../ui/auth.js";
import { codeBlock } from "../ui/code.js";
import { h } from "../ui/dom.js";
import { asChoices, badge, button, choice, count, empty, field, notice, tabs, textBox } from "../ui/parts.js";
import { duration, requestLog, size, statusBadge } from "../ui/results.js";
import { verdictNotice } from "./paging.js";
import { parametersTab } from "./parameters.js";

const METHODS = asChoices("GET", "POST", "PUT", "PATCH");
const CONTENT_TYPES = { "": "Automatic", JSON: "JSON", XML: "XML", FORM: "Form", TEXT: "Text" };

export function requestStep(editor, actions) {
  const { draft } = editor;
  const naming = h(
    "div.pad.naming",
    field("Table name", textBox(draft, "name", "Table name", { placeholder: "orders" })),
    field(
      "Description",
      textBox(draft, "description", "Description", { placeholder: "What one row is", spellcheck: "true" }),
    ),
  );
  return [h("section.card", naming, addressBar(editor, actions), details(editor)), replyCard(editor, actions)];
}

function addressBar(editor, actions) {
  const { draft } = editor;
  const onsubmit = (event) => {
    event.preventDefault();
    actions.send();
  };
  // Send reports what is wrong with an address, so a paste need not.
  const onpaste = () =>
    setTimeout(() =>
      editor.tidy().then(
        () => editor.draw(),
        () => {},
      ),
    );
  const placeholder = "https://api.example.com/orders?status=open, or a sample file";
  const samples = store.profile.files.filter((file) => !/\.rsb$/i.test(file));
  return h(
    "form.address-bar",
    { onsubmit },
    choice(draft.method, METHODS, "Method", (method) => (draft.method = method)),
    textBox(draft, "address", "Address", { placeholder, onpaste, list: "samples", "data-autofocus": !draft.address }),
    h(
      "datalist",
      { id: "samples" },
      samples.map((value) => h("option", { value })),
    ),
    button("Send", null, { type: "submit", symbol: "play", kind: "primary", title: "Ctrl+Enter" }),
  );
}

function tabbed(editor, group, labels, panels, ...tools) {
  const choose = (name) => {
    editor.tabs[group] = name;
    editor.draw();
  };
  const current = editor.tabs[group];
  return [
    h("div.tab-bar", tabs(group, labels, current, choose), h("div.tools", tools)),
    h("div", { role: "tabpanel", "aria-label": current }, panels[current]()),
  ];
}

function details(editor) {
  const { draft, options } = editor.form;
  const scheme = schemeOf(options);
  const labels = {
    parameters: ["Parameters", draft.parameters.length > 0 && badge(`${draft.parameters.length}`)],
    auth: ["Auth", scheme.name && badge(scheme.title)],
    body: ["Body", draft.body.trim() && badge("set")],
  };
  const panels = {
    parameters: () => parametersTab(editor),
    auth: () => authFields(options, () => editor.draw()),
    body: () => bodyTab(draft),
  };
  const shared = editor.tabs.request === "auth" && h("span.hint", `Shared by all tables of ${editor.profile}`);
  return tabbed(editor, "request", labels, panels, shared);
}

function bodyTab(draft) {
  const oninput = (event) => (draft.body = event.target.value);
  const area = h("textarea.mono", {
    value: draft.body,
    oninput,
    rows: 7,
    spellcheck: "false",
    "aria-label": "Body",
    "data-key": "Body",
  });
  const type = choice(draft.content_type, CONTENT_TYPES, "Content type", (chosen) => (draft.content_type = chosen));
  const hint =
    "Write {name} where a body parameter goes. With no text here, those parameters make a JSON object, or a form.";
  return h("div.pad.stack", h("div.fields", field("Content type", type)), field("Body", area, hint));
}

function replyCard(editor, actions) {
  const { reply, draft } = editor;
  if (!reply) {
    const text = "The wizard reads the reply, finds its rows, columns and paging, and tries the second page.";
    return h("section.card", empty("play", "Send the request to see its reply", text));
  }
  const last = reply.log.at(-1);
  const facts = last && [statusBadge(last.status), h("span.hint", `${size(last.size)} · ${duration(last.seconds)}`)];
  const panels = { body: () => codeBlock(reply.text, "Reply"), log: () => requestLog(reply.log, { open: true }) };
  const found = draft.columns.length > 0 && [
    h("b", `${count(draft.columns.length, "column")} at ${draft.row_path || "the root"}. `),
  ];
  const next = button("Choose rows and columns", () => actions.goTo("fields"), { symbol: "next", kind: "primary" });
  const outcome = reply.error
    ? notice("error", asSentence(reply.error))
    : h("div.outcome", h("div.stack", verdictNotice(editor, found)), next);
  return [outcome, h("section.card", tabbed(editor, "reply", { body: "Reply", log: "Log" }, panels, facts))];
}
