// One file being edited: its form or its text, what the API last answered, and the calls that change them.

import { call } from "../api.js";
import { addressOf, refresh, store } from "../store.js";
import { toast } from "../ui/dialogs.js";

const BLANK = {
  name: "",
  description: "",
  method: "GET",
  address: "",
  body: "",
  content_type: "",
  format: "json",
  row_path: "",
};

export class Editor {
  /** The file as it is on disk; null for a new table. */
  opened = null;
  /** Null while the text cannot be read into a form. Columns and parameters carry their `origin`. */
  form = null;
  /** Null unless the RSD editor is showing. */
  text = null;
  step = "request";
  tabs = { request: "parameters", reply: "body" };
  error = "";
  busy = null;
  draw = () => {};
  #clean = "";
  #formsText = null;
  #guessed = null;

  constructor(profile) {
    this.profile = profile;
  }

  get draft() {
    return this.form.draft;
  }

  get isProcedure() {
    return /\.rsb$/i.test(this.opened?.file ?? "");
  }

  get title() {
    return this.isProcedure
      ? this.opened.file
      : this.form?.draft.name.trim() || this.opened?.file.slice(0, -4) || "New table";
  }

  get file() {
    const name = this.form?.draft.name.trim();
    const isRenamed = this.form && name !== this.opened?.file.slice(0, -4);
    return isRenamed ? `${name}.rsd` : this.opened.file;
  }

  get address() {
    return this.opened ? addressOf(this.profile, "file", this.opened.file) : addressOf(this.profile, "new");
  }

  get dirty() {
    return this.#state() !== this.#clean || (this.text !== null && this.text !== this.#formsText);
  }

  /** Reads the file from disk, or starts a new table, from a sample file if one is named. */
  async load(file, sample = "") {
    const wasText = this.text !== null;
    const opened = file && (await call("GET", [this.profile, "files", file]));
    Object.assign(this, { reply: null, sample: null, fields: null, verdict: null, tried: null, faults: null });
    Object.assign(this, { inputs: {}, unticked: new Map(), folded: new Map(), selected: null, form: null, text: null });
    if (opened) {
      await this.#adopt(opened, wasText);
    } else {
      const name = sample.replace(/\.\w+$/, "").replace(/[^\p{L}\p{N}]+/gu, "_");
      const draft = { ...BLANK, name, address: sample, parameters: [], columns: [], paging: {}, notes: [] };
      this.form = { draft, base: null, options: {}, kept_lines: [] };
      this.step = "request";
      this.#clean = this.#state();
    }
  }

  /** Runs one piece of work at a time, and shows its failure. */
  async attempt(label, work) {
    if (this.busy) return;
    const focused = document.activeElement?.dataset.key;
    this.busy = { label, controller: new AbortController() };
    this.error = "";
    this.draw();
    try {
      await work();
    } catch (error) {
      this.error = this.busy.controller.signal.aborted ? "" : error.message;
    }
    this.busy = null;
    this.draw(focused);
  }

  post(path, body) {
    return call("POST", [this.profile, ...path.split("/")], body, { signal: this.busy?.controller.signal });
  }

  /** Has the server make parameters of a pasted address and take the secrets, unless the user has typed on since. */
  async tidy() {
    const sent = JSON.stringify(this.#packed());
    const { form } = await this.post("form/tidy", { form: this.#packed() });
    if (store.profile.name === this.profile) await refresh();
    if (sent === JSON.stringify(this.#packed())) this.#unpack(form);
  }

  async send() {
    if (!this.draft.address.trim() && !this.form.base) throw new Error("Give the API's address first.");
    Object.assign(this, { reply: null, fields: null, tried: null });
    await this.tidy();
    const packed = this.#packed();
    // Guesses that the user has not touched are made again, since the request may now be another.
    if (this.#guessed?.choices === this.#choices()) {
      const paging = this.#guessed.address === this.draft.address ? this.draft.paging : {};
      packed.draft = { ...this.draft, format: this.#guessed.format, row_path: "", columns: [], notes: [], paging };
    }
    const { form, reply, sample, fields, verdict } = await this.post("form/send", { form: packed });
    if (!reply.error) this.#unpack(form);
    if (verdict) this.#guessed = { address: this.draft.address, format: packed.draft.format, choices: this.#choices() };
    Object.assign(this, { reply, sample, fields, verdict });
    this.draft.name ||= nameFrom(this.draft.address);
  }

  /** A new row path brings its own columns. Those of the old one come back if it is chosen again. */
  async setRows(path, { keepColumns = false } = {}) {
    const { row_path, columns } = this.draft;
    this.draft.row_path = path;
    if (!this.fields) return;
    try {
      this.fields = await this.post("form/fields", { form: this.#packed(), sample: this.sample });
    } catch (error) {
      this.draft.row_path = row_path;
      throw error;
    }
    if (keepColumns || this.fields.error) return;
    if (path !== row_path) this.unticked.set(`rows ${row_path}`, columns);
    this.draft.columns = this.unticked.get(`rows ${path}`) ?? structuredClone(this.fields.columns);
    this.verdict = null;
  }

  async prove() {
    await this.tidy();
    const { form, verdict } = await this.post("form/prove", { form: this.#packed() });
    this.#unpack(form);
    this.verdict = verdict;
  }

  async preview() {
    this.tried = null;
    if (this.text === null) {
      await this.tidy();
      this.tried = await this.post("form/preview", { form: this.#packed() });
    } else {
      this.tried = await this.post("text/preview", { ...this.#textBody(), inputs: this.inputs });
    }
  }

  async findFaults() {
    return this.post("text/faults", this.#textBody());
  }

  async showText() {
    await this.tidy();
    this.text = this.#formsText = (await this.post("form/text", { form: this.#packed() })).text;
    for (const { alias, name, example } of this.draft.parameters) if (example) this.inputs[alias || name] = example;
    Object.assign(this, { tried: null, faults: null });
  }

  async showForm() {
    if (!this.form || this.text !== this.#formsText) {
      const name = this.form?.draft.name;
      await this.#read(this.text, this.#textBody().file);
      this.draft.name = name ?? this.draft.name;
      Object.assign(this, { verdict: null, fields: null, reply: null });
    }
    Object.assign(this, { text: null, tried: null });
  }

  async save() {
    if (this.form && !this.draft.name.trim()) throw new Error("Give the table a name first.");
    const [old, isText] = [this.address, this.text !== null];
    if (!isText) await this.tidy();
    const body = isText ? this.#textBody() : { form: this.#packed() };
    const opened = await this.post(isText ? "text/save" : "form/save", { ...body, opened: this.opened });
    if (this.form) this.form.options = {};
    await this.#adopt(opened, isText);
    store.editors.delete(old);
    store.editors.set(this.address, this);
    if (location.hash.startsWith(old)) history.replaceState(null, "", this.address);
    await refresh();
    toast(`Saved ${opened.file}`);
  }

  async #adopt(opened, asText) {
    this.opened = opened;
    // A file that the form cannot read opens as text, where its fault is shown.
    if (!this.isProcedure) await this.#read(opened.text, opened.file).catch(() => (this.form = null));
    this.text = asText || !this.form ? opened.text : null;
    this.#formsText = opened.text;
    this.#clean = this.#state();
  }

  async #read(text, file) {
    const old = this.form;
    this.#unpack({ ...(await this.post("text/form", { file, text })), options: old?.options ?? {} });
    for (const parameter of this.draft.parameters) {
      parameter.example = old?.draft.parameters.find((each) => each.name === parameter.name)?.example ?? "";
    }
    this.unticked.clear();
  }

  #choices() {
    const { base, draft } = this.form;
    return JSON.stringify([base, draft.format, draft.row_path, draft.columns, draft.paging]);
  }

  #textBody() {
    const file = this.file === ".rsd" ? "new_table.rsd" : this.file;
    return { file, text: this.text, options: this.form?.options ?? {} };
  }

  #packed() {
    const origins = (items) => items.map((item) => item.origin ?? null);
    return {
      ...this.form,
      column_origins: origins(this.draft.columns),
      parameter_origins: origins(this.draft.parameters),
    };
  }

  #unpack({ column_origins, parameter_origins, ...form }) {
    form.draft.columns.forEach((column, index) => (column.origin = column_origins[index] ?? null));
    form.draft.parameters.forEach((parameter, index) => (parameter.origin = parameter_origins[index] ?? null));
    this.form = form;
  }

  /** Everything that saving would write, in an order that does not depend on who made the objects. */
  #state() {
    const sorted = (key, value) => {
      if (key === "example") return undefined;
      return value?.constructor === Object
        ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
        : value;
    };
    return JSON.stringify(this.form, sorted);
  }
}

/** The last word of an address's path that is no placeholder, number or version. */
function nameFrom(address) {
  const steps = address.replace(/^\w+:\/\/[^/]*|\?.*/g, "").split("/");
  const word = steps.findLast((step) => /^[A-Za-z][\w.-]*$/.test(step) && !/^v\d/.test(step)) ?? "";
  return word.replace(/\.\w+$/, "").replace(/\W+/g, "_");
}
