/** Taking a view away: as a table, or as a link. */
import { element } from "./page.js";

/** A spreadsheet would run text that starts like a formula, so that gets an apostrophe. */
function field(value) {
  if (typeof value === "number") return Number(value.toFixed(5));
  return `"${(/^\s*[=+\-@]/.test(value) ? "'" : "") + value.replaceAll('"', '""')}"`;
}

export function download(name, rows) {
  const text = `\uFEFF${rows.map((row) => row.map(field).join(",")).join("\r\n")}\r\n`;
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Keeps the view in the address. `read` gives it as pairs, and `show` is handed it back. */
export function keepInAddress(button, read, show) {
  const write = () => history.replaceState(null, "", `#${new URLSearchParams(read())}`);
  const follow = () => show(new URLSearchParams(location.hash.slice(1)));
  addEventListener("hashchange", follow);
  button.onclick = async () => {
    write();
    const note = button.parentElement.querySelector("[role=status]");
    const where = location.protocol === "file:" ? " It is a link to a file: put the page on a website for others to open it." : "";
    try {
      await navigator.clipboard.writeText(location.href);
      note.textContent = `The link is copied.${where}`;
    } catch {
      note.textContent = `The address bar now holds the link.${where}`;
    }
  };
  follow();
  let due = null;
  return () => {
    clearTimeout(due); // Browsers limit how often the address may change.
    due = setTimeout(write, 250);
  };
}
