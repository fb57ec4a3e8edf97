// Matches the paths of a file, however it spells them, with the tree's absolute ones.

/** `$.a.b[*]`, `/a/b/` and, from the row `/json/a`, `b` all give `/json/a/b`. */
export function absolute(path, { row_path, format }, isRow = false) {
  let text = path.trim().replaceAll("[*]", "");
  if (/^[$@](\.|$)/.test(text)) text = (text[0] === "$" ? "/" : "") + text.slice(2).replaceAll(".", "/");
  if (!text.startsWith("/") && !isRow) text = `${absolute(row_path, { format }, true)}/${text}`;
  const steps = [];
  for (const step of text.split("/")) {
    if (step === "..") steps.pop();
    else if (step && step !== ".") steps.push(step);
  }
  if (format !== "xml" && steps[0] !== "json") steps.unshift("json");
  return `/${steps.join("/")}`;
}

/** A column's path to a node: from the row if the node is in it. */
export function fromRow(nodePath, draft) {
  const [row, path] = [absolute(draft.row_path, draft, true), absolute(nodePath, draft)];
  if (path === row) return ".";
  return path.startsWith(`${row}/`) ? path.slice(row.length + 1) : nodePath;
}
