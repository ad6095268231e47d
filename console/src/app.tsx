// The frame around the pages: navigation, theme, login and connection.

import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { ApiError, get, setAuthorization } from "./api";
import { type Caller, CallerContext } from "./caller";
import { CatalogPage } from "./catalog";
import { ClusterPage } from "./cluster";
import { forgetScripts } from "./editor/history";
import { EditorPage } from "./editor/page";
import { FlowPage } from "./flow/page";
import { Login } from "./login";
import { usePoll } from "./poll";
import { QueriesPage } from "./queries";
import { link, useRoute } from "./route";
import { recall, remember } from "./storage";

const PAGES = ["Editor", "Flow", "Catalog", "Queries", "Cluster"];

export function App(): VNode {
  const [wanted, parameters] = useRoute();
  const page = PAGES.find((name) => name.toLowerCase() === wanted) ?? "Editor";
  const { value: caller, error, refresh } = usePoll(() => get<Caller>("freshet/v1/caller"), 2000);
  const refusal = error instanceof ApiError && [401, 403].includes(error.status) ? error : undefined;
  const [isDark, setDark] = useState(Boolean(recall("dark") ?? matchMedia("(prefers-color-scheme: dark)").matches));
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
  }, [isDark]);
  const switchTheme = (): void => {
    remember("dark", !isDark);
    setDark(!isDark);
  };
  const [strangers, setStrangers] = useState(0);
  const welcome = ({ name, anonymous }: Caller): void => {
    if (anonymous) {
      forgetScripts(name);
      setStrangers(strangers + 1);
    }
    refresh();
  };
  const logOut = (): void => {
    setAuthorization(undefined);
    if (caller) forgetScripts(caller.name);
    location.reload();
  };
  return (
    <>
      <header>
        <h1>Freshet</h1>
        <nav aria-label="Pages">
          {PAGES.map((name) => (
            <a href={link(name.toLowerCase())} aria-current={name === page ? "page" : undefined}>
              {name}
            </a>
          ))}
        </nav>
        {caller?.name && !refusal && (
          <>
            <span class="muted">
              {caller.name} ({caller.role})
            </span>
            <button onClick={logOut}>Log out</button>
          </>
        )}
        <button onClick={switchTheme}>{isDark ? "Light theme" : "Dark theme"}</button>
      </header>
      {error && !refusal && (
        <p class="banner" role="alert">
          Disconnected. {error.message} Check that <code>freshet server</code> is running at {location.host}. This page
          keeps trying, and what it shows may be out of date.
        </p>
      )}
      {refusal && <Login refusal={refusal} hasLapsed={Boolean(caller)} onLogin={welcome} />}
      {caller && (
        <CallerContext.Provider value={caller}>
          {/* Another person gets new pages, with nothing of the last one's in them. */}
          <main key={`${strangers} ${caller.name}`} hidden={Boolean(refusal)}>
            {/* It stays while another page is shown, so that its text and its query do. */}
            <EditorPage isShown={page === "Editor"} isDark={isDark} />
            {page === "Flow" && <FlowPage />}
            {page === "Catalog" && <CatalogPage name={parameters.get("name")} isDark={isDark} />}
            {page === "Queries" && <QueriesPage />}
            {page === "Cluster" && <ClusterPage />}
          </main>
        </CallerContext.Provider>
      )}
    </>
  );
}
