// Rows as a file that a spreadsheet opens.

/** A spreadsheet would run what begins like a formula. @param {string | number | null} value */
function cell(value) {
  const text = String(value ?? "").replace(/^\s*[=+\-@＝＋－＠]|^[\t\r\n]/, "'$&");
  return `"${text.replaceAll('"', '""')}"`;
}

/** The byte-order mark tells Excel that it is UTF-8. @param {(string | number | null)[][]} rows */
export function csv(rows) {
  return new Blob(["\ufeff", ...rows.map((row) => `${row.map(cell).join(",")}\r\n`)], { type: "text/csv" });
}
