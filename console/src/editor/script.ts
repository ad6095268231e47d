// Cuts a script into statements.

export const COMMENT_OR_QUOTE = /--.*|\/\*[^]*?(?:\*\/|$)|'[^']*'?|"[^"]*"?|`[^`]*`?/g;

export interface Range {
  from: number;
  to: number;
}

export interface Statement extends Range {
  text: string;
  /** Only a `change` does harm when it is run twice. */
  kind: "query" | "question" | "setting" | "change";
}

/** `text` at the same length, with comments blanked and quoted text filled in. */
export function codeOf(text: string): string {
  return text.replace(COMMENT_OR_QUOTE, (found) => (/^[-/]/.test(found) ? " " : "?").repeat(found.length));
}

function kindOf(code: string): Statement["kind"] {
  if (/^(SELECT|PRINT|WITH)\b/i.test(code)) return "query";
  if (/^(SHOW|LIST|DESCRIBE|EXPLAIN|ASSERT)\b/i.test(code)) return "question";
  return /^(UN)?(SET|DEFINE)\b/i.test(code) ? "setting" : "change";
}

export function statementsOf(script: string): Statement[] {
  return [...codeOf(script).matchAll(/[^\s;][^;]*;?/g)].map(({ 0: code, index: from }) => {
    const to = from + code.trimEnd().length;
    return { from, to, text: script.slice(from, to), kind: kindOf(code) };
  });
}

/** The text of `statements`, among blanks that give the server's errors the script's lines and columns. */
export function inPlace(script: string, statements: Statement[]): string {
  const placed = statements.map(({ from, text }, at) => {
    const lines = script.slice(at === 0 ? 0 : statements[at - 1].to, from).split("\n");
    return "\n".repeat(lines.length - 1) + " ".repeat(Array.from(lines.at(-1) ?? "").length) + text;
  });
  const text = placed.join("");
  return text.endsWith(";") ? text : `${text};`;
}
