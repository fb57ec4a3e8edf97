import { h } from "./dom.js";
import { icon } from "./icons.js";
import { button, field, notice, textBox } from "./parts.js";

const TOAST_MILLISECONDS = 4000;

/** Stays open, with the failure shown, until `act` succeeds or the user cancels. Resolves to whether it did. */
export function ask({ title, text, verb, refusal = "Cancel", danger, input, act = () => {} }) {
  const typed = { value: input?.value ?? "" };
  const problem = h("div");
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await act(typed.value);
      dialog.close("done");
    } catch (error) {
      problem.replaceChildren(notice("error", error.message));
    }
  }
  const cancel = button(refusal, () => dialog.close());
  const submit = button(verb, null, { type: "submit", kind: danger ? "danger" : "primary" });
  const box = input && field(input.label, textBox(typed, "value", input.label, { required: true }));
  const form = h(
    "form",
    { onsubmit },
    h("h2", title),
    text && h("p", text),
    box,
    problem,
    h("div.tools", cancel, submit),
  );
  const dialog = h("dialog", { "aria-label": title }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    });
  });
}

export function toast(text) {
  const element = h("div.toast", icon("check"), text);
  document.getElementById("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), TOAST_MILLISECONDS);
}
