// The page and its subject are in the address, after `#`, so that they can be linked to.

import { useLayoutEffect, useState } from "preact/hooks";

export function link(page: string, parameters: Record<string, string> = {}): string {
  const search = new URLSearchParams(parameters).toString();
  return `#${page}${search && `?${search}`}`;
}

export function useRoute(): [string, URLSearchParams] {
  const [, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    const follow = (): void => setHash(location.hash);
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  // Not the state, which follows the address late and would undo a key typed meanwhile.
  const [page, search] = location.hash.slice(1).split("?");
  return [page, new URLSearchParams(search)];
}
