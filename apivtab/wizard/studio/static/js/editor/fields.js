// Step 2: the reply as a tree, beside the columns and the paging that are picked from it.

import { asSentence } from "../api.js";
import { h } from "../ui/dom.js";
import { asChoices, button, card, choice, empty, field, notice, textBox } from "../ui/parts.js";
import { columnsCard } from "./columns.js";
import { pagingCard } from "./paging.js";
import { tree } from "./tree.js";

const FORMATS = asChoices("json", "xml", "csv", "ndjson");

export function fieldsStep(editor, actions) {
  const back = button("Request", () => actions.goTo("request"), { symbol: "back" });
  const next = button("Preview the rows", () => actions.goTo("preview"), { symbol: "next", kind: "primary" });
  return [
    h("div.split", replyCard(editor, actions), h("div.stack", columnsCard(editor), pagingCard(editor))),
    h("div.onward", back, next),
  ];
}

function replyCard(editor, actions) {
  const { draft, fields } = editor;
  const reread = () => editor.attempt("Reading the reply", () => editor.setRows(draft.row_path, { keepColumns: true }));
  const setFormat = (format) => {
    draft.format = format;
    reread();
  };
  const onkeydown = (event) => event.key === "Enter" && !event.ctrlKey && !event.metaKey && reread();
  const rows = textBox(draft, "row_path", "Repeating element", {
    class: "mono",
    placeholder: "Detected in each reply",
    onkeydown,
  });
  const send = button("Send the request", actions.send, { symbol: "play" });
  const reason = editor.reply?.error || "Send the request to pick rows, columns and paging from its reply.";
  return card(
    "Reply",
    choice(draft.format, FORMATS, "Reply format", setFormat),
    h("div.pad.stack", field("Repeating element", rows), fields?.error && notice("warning", asSentence(fields.error))),
    fields?.tree ? tree(editor) : !fields && empty("play", "No reply yet", reason, send),
  );
}
