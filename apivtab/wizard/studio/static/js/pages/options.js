// A profile's connection options.

import { call } from "../api.js";
import { refresh, store } from "../store.js";
import { authFields, optionBox } from "../ui/auth.js";
import { toast } from "../ui/dialogs.js";
import { h, redraw } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { badge, button, card, checkbox, field, iconButton, notice, pageHead, table, textBox } from "../ui/parts.js";

const COMMON = [
  "BaseURL",
  "Timeout",
  "MaxRetries",
  "MaxConcurrency",
  "RateLimit",
  "CacheTTL",
  "RefDate",
  "CustomHeaders",
  "CustomUrlParams",
  "AllowedOrigins",
];

export function optionsPage() {
  const { name } = store.profile;
  const element = h("div.page");
  let [pending, added, problem] = [{}, {}, ""];

  async function save() {
    const newName = added.name?.trim();
    try {
      if (added.value && !newName) throw new Error("The new option needs a name.");
      if (newName && !added.value) throw new Error(`${newName} needs a value.`);
      const options = { ...pending, ...(newName && { [newName]: added.value }) };
      await call("PATCH", [name, "options"], { options, secret: newName && added.secret ? [newName] : [] });
      await refresh();
      [pending, added, problem] = [{}, {}, ""];
      toast("Options saved");
    } catch (error) {
      problem = error.message;
    }
    draw();
  }

  function row(option) {
    const remove = () => {
      pending[option.name] = "";
      save();
    };
    return [
      h("code", option.name),
      optionBox(option.name, `Value of ${option.name}`, pending),
      h(
        "span.inline",
        { title: `Or set ${option.variable}` },
        badge([option.value === null && icon("lock"), option.source]),
      ),
      option.source !== "environment" && iconButton("trash", `Remove ${option.name}`, remove),
    ];
  }

  function newOption() {
    const setSecret = (secret) => {
      added.secret = secret;
      draw();
    };
    return h(
      "div.pad.add-option",
      field("New option", textBox(added, "name", "New option", { list: "common-options", placeholder: "Timeout" })),
      field("Value", textBox(added, "value", "New value", { type: added.secret ? "password" : "text" })),
      h("label.inline", checkbox(added.secret, "Secret", setSecret), "Secret"),
      button("Add", save, { symbol: "plus" }),
      h(
        "datalist",
        { id: "common-options" },
        COMMON.map((value) => h("option", { value })),
      ),
    );
  }

  function draw() {
    const { options, fault } = store.profile;
    const onsubmit = (event) => {
      event.preventDefault();
      save();
    };
    const hint = h("span.hint", "Secrets stay in memory. The rest goes to profile.toml.");
    const list = options.length > 0 && table(["Name", "Value", "Kept in", ""], options.map(row), "options");
    redraw(
      element,
      pageHead(name, "Connection options", button("Save options", save, { kind: "primary", title: "Ctrl+S" })),
      [fault, problem].map((text) => text && notice("error", text)),
      card("Authentication", null, h("form", { onsubmit }, authFields(pending, draw), h("button", { hidden: true }))),
      card("All options", hint, h("form", { onsubmit }, list, newOption(), h("button", { hidden: true }))),
    );
  }

  draw();
  return { title: `Options of ${name}`, element, save };
}
