// A message's body as JSON, text or hex.

/** @typedef {"json" | "text" | "hex"} Look */

const BYTES_IN_A_LINE = 16;
/** Deeper levels are indented no further, or a body of brackets would grow with its square. */
const MOST_INDENTS = 20;
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g;

/** @param {Api.Content} message */
export function bodyBytes({ payload, payload_encoding }) {
  if (payload_encoding === "string") return new TextEncoder().encode(payload);
  return Uint8Array.from(atob(payload), (character) => character.charCodeAt(0));
}

/** The best first. @param {Api.Content} message @returns {Look[]} */
export function looksOf({ payload, payload_encoding }) {
  if (payload_encoding === "base64") return ["hex", "text"];
  try {
    return typeof JSON.parse(payload) === "object" ? ["json", "text", "hex"] : ["text", "hex"];
  } catch {
    return ["text", "hex"];
  }
}

/** Moves only white space. Parsing and printing would round an amount, and drop a repeated key. @param {string} text */
function indented(text) {
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, MOST_INDENTS))}`;
  const place = (/** @type {string} */ token) => {
    if (token === "{" || token === "[") depth += 1;
    if (token === "}" || token === "]") depth -= 1;
    if (token === "{" || token === "[" || token === ",") return token + newLine();
    if (token === "}" || token === "]") return newLine() + token;
    return token === ":" ? ": " : token;
  };
  return text.match(JSON_TOKEN)?.map(place).join("") ?? "";
}

/** @param {Uint8Array} bytes */
function hexDump(bytes) {
  const hex = (/** @type {number} */ value, width = 2) => value.toString(16).padStart(width, "0");
  const lines = [];
  for (let start = 0; start < bytes.length; start += BYTES_IN_A_LINE) {
    const line = [...bytes.subarray(start, start + BYTES_IN_A_LINE)];
    const printable = line.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : "·")).join("");
    lines.push(
      `${hex(start, 6)}  ${line
        .map((byte) => hex(byte))
        .join(" ")
        .padEnd(BYTES_IN_A_LINE * 3)} ${printable}`,
    );
  }
  return lines.join("\n");
}

/** @param {Api.Content} message @param {Look} look */
export function bodyAs(message, look) {
  if (look === "json") return indented(message.payload);
  return look === "hex" ? hexDump(bodyBytes(message)) : new TextDecoder().decode(bodyBytes(message));
}
