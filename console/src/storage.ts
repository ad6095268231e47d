// The browser's storage, which may be full or turned off.

/** `tab` outlasts a reload, and each tab has its own. */
type Scope = "browser" | "tab";

const storageOf = (scope: Scope): Storage => (scope === "tab" ? sessionStorage : localStorage);

export function recall(name: string, scope: Scope = "browser"): unknown {
  try {
    return JSON.parse(storageOf(scope).getItem(`freshet.${name}`) ?? "null");
  } catch {
    return null;
  }
}

/** `undefined` erases it. */
export function remember(name: string, value: unknown, scope: Scope = "browser"): void {
  try {
    if (value === undefined) storageOf(scope).removeItem(`freshet.${name}`);
    else storageOf(scope).setItem(`freshet.${name}`, JSON.stringify(value));
  } catch {
    // It then lasts only as long as the page.
  }
}
