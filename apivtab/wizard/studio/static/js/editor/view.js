// The frame of the editor: its heading, its steps, and the switch between the form and the RSD text.

import { addressOf, store } from "../store.js";
import { ask } from "../ui/dialogs.js";
import { focusOn, h, redraw } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { badge, button, notice, pageHead, tabs } from "../ui/parts.js";
import { fieldsStep } from "./fields.js";
import { Editor } from "./model.js";
import { previewStep } from "./preview.js";
import { requestStep } from "./request.js";
import { textMode } from "./text.js";

const STEPS = {
  request: ["Request", requestStep],
  fields: ["Rows and columns", fieldsStep],
  preview: ["Preview", previewStep],
};

export async function openEditor(file, sample) {
  const { name } = store.profile;
  let editor = store.editors.get(file ? addressOf(name, "file", file) : addressOf(name, "new"));
  if (!editor?.dirty || (sample && (await discards(editor)))) {
    editor = new Editor(name);
    await editor.load(file, sample);
    store.editors.set(editor.address, editor);
  }
  const view = viewOf(editor);
  if (sample && !editor.reply) view.run();
  return view;
}

function discards(editor) {
  const text = `The changes to ${editor.title} have not been saved.`;
  return ask({ title: "Discard your changes?", text, verb: "Discard", danger: true });
}

function viewOf(editor) {
  const [head, body] = [h("div"), h("fieldset.editor-body")];
  const element = h("div.page", head, body);
  const actions = {
    send: () => editor.attempt("Sending", () => editor.send()),
    preview: () => editor.attempt("Fetching the first page", () => editor.preview()),
    save: () => editor.attempt("Saving", () => editor.save()),
    cancel: () => editor.busy?.controller.abort(),
    async revert() {
      if (!editor.dirty || (await discards(editor))) editor.attempt("Reading", () => editor.load(editor.opened?.file));
    },
    goTo(step) {
      if (editor.busy) return;
      Object.assign(editor, { step, error: "" });
      if (step === "preview") actions.preview();
      else editor.draw();
    },
  };

  function drawHead() {
    const { busy, dirty, text } = editor;
    if (element.isConnected) document.title = `${editor.title} · apivtab studio`;
    const setMode = (mode) => {
      if ((mode === "text") !== (text !== null))
        editor.attempt("Reading", () => (text === null ? editor.showText() : editor.showForm()));
    };
    const modes = { form: [icon("form"), "Form"], text: [icon("code"), "RSD"] };
    redraw(
      head,
      pageHead(
        editor.profile,
        [editor.title, dirty && badge("Not saved", "warning")],
        busy &&
          h(
            "span.busy",
            { role: "status" },
            h("span.spinner"),
            `${busy.label}…`,
            button("Cancel", actions.cancel, { kind: "quiet" }),
          ),
        !editor.isProcedure && tabs("Mode", modes, text === null ? "form" : "text", setMode, "switch"),
        button("Revert", actions.revert, { symbol: "revert", title: "Go back to what is saved" }),
        !store.profile.read_only && button("Save", actions.save, { kind: "primary", title: "Ctrl+S" }),
      ),
    );
  }

  function formMode() {
    const labels = Object.entries(STEPS).map(([name, [title]], index) => [
      name,
      [h("span.ordinal", `${index + 1}`), title],
    ]);
    const lines = editor.form.kept_lines;
    const where = `${lines.length > 1 ? "lines" : "line"} ${lines.slice(0, 8).join(", ")}${lines.length > 8 ? " and more" : ""}`;
    const [title, step] = STEPS[editor.step];
    return [
      tabs("Steps", Object.fromEntries(labels), editor.step, actions.goTo, "steps"),
      editor.error && notice("error", editor.error),
      lines.length > 0 &&
        notice(
          "note",
          `This file has script that the form does not show, on ${where}. It is run, and saving keeps it.`,
        ),
      h("div.stack", { role: "tabpanel", "aria-label": title }, step(editor, actions)),
    ];
  }

  let wasDirty = editor.dirty;
  function noteChanges() {
    if (editor.dirty === wasDirty) return;
    wasDirty = editor.dirty;
    drawHead();
    store.onChange();
  }

  editor.draw = (focused) => {
    if (store.profile?.name !== editor.profile) return;
    const hadFocus = body.contains(document.activeElement);
    drawHead();
    body.disabled = Boolean(editor.busy);
    redraw(body, editor.text === null ? formMode() : textMode(editor, actions));
    noteChanges();
    if (!element.isConnected || editor.busy) return;
    // A control that was disabled or removed has dropped the focus.
    if ((focused || hadFocus) && document.activeElement === document.body) {
      if (!(focused && focusOn(focused, element))) focusOn(`Steps:${editor.step}`, element);
    }
    if (focused !== undefined) body.querySelector("[role=alert]")?.scrollIntoView({ block: "nearest" });
  };
  body.addEventListener("input", noteChanges);
  editor.draw();

  const run = () => {
    if (!editor.isProcedure) (editor.text !== null || editor.step === "preview" ? actions.preview : actions.send)();
  };
  return { title: editor.title, element, run, save: actions.save, cancel: actions.cancel };
}
