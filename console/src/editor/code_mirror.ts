// The text editor.

import { acceptCompletion, autocompletion, completionKeymap } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { bracketMatching } from "@codemirror/language";
import { diagnosticCount, setDiagnostics } from "@codemirror/lint";
import { EditorView, drawSelection, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { type Names, language } from "./language";
import type { Range } from "./script";

const THEME = EditorView.theme({
  "&": { height: "100%", fontSize: "13.5px" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.55" },
  ".cm-gutters": { background: "transparent", color: "var(--muted)", border: "none", paddingLeft: "6px" },
  ".cm-cursor": { borderLeftColor: "var(--ink)" },
  ".cm-placeholder": { color: "var(--muted)" },
  ".cm-selectionBackground": { background: "var(--chosen) !important" },
  ".cm-tooltip": { background: "var(--panel)", color: "var(--ink)", border: "1px solid var(--line)" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--chosen)", color: "var(--ink)" },
  ".cm-completionDetail": { color: "var(--muted)" },
  ".cm-lintRange-error": { backgroundColor: "color-mix(in srgb, var(--bad) 20%, transparent)" },
});

export interface Actions {
  run: () => void;
  /** 1 for the script before this one in the history, and -1 for the one after. */
  recall: (step: number) => void;
  names: () => Names;
  onChange: (text: string) => void;
}

export function createEditor(host: HTMLElement, doc: string, actions: Actions): EditorView {
  // In a shadow root CodeMirror adopts its styles. Elsewhere it writes a style element, which the page's policy forbids.
  const root = host.attachShadow({ mode: "open" });
  const key = (name: string, action: () => void): { key: string; run: () => boolean } => ({
    key: name,
    run: () => {
      action();
      return true;
    },
  });
  return new EditorView({
    doc,
    root,
    parent: root,
    extensions: [
      keymap.of([
        key("Mod-Enter", actions.run),
        key("Alt-ArrowUp", () => actions.recall(1)),
        key("Alt-ArrowDown", () => actions.recall(-1)),
        // Enter always begins a line: a name at the end of one is nearly always being completed.
        { key: "Tab", run: acceptCompletion },
        ...completionKeymap.filter((binding) => binding.key !== "Enter"),
        ...defaultKeymap,
        ...historyKeymap,
      ]),
      language(actions.names),
      autocompletion({ icons: false, defaultKeymap: false, interactionDelay: 0 }),
      history(),
      lineNumbers(),
      drawSelection(),
      bracketMatching(),
      placeholder("SELECT * FROM … EMIT CHANGES;"),
      EditorView.contentAttributes.of({ "aria-label": "SQL" }),
      EditorView.updateListener.of(({ docChanged, state, view }) => {
        if (!docChanged) return;
        actions.onChange(state.doc.toString());
        if (diagnosticCount(state) > 0) clearError(view);
      }),
      THEME,
    ],
  });
}

export function markError(editor: EditorView, place: Range, message: string): void {
  const diagnostic = { from: place.from, to: place.to, severity: "error", message: message.split("\n")[0] } as const;
  const effects = EditorView.scrollIntoView(place.from, { y: "nearest", yMargin: 30, xMargin: 200 });
  editor.dispatch(setDiagnostics(editor.state, [diagnostic]), { effects });
}

export function clearError(editor: EditorView): void {
  editor.dispatch(setDiagnostics(editor.state, []));
}

export function setText(editor: EditorView, text: string): void {
  editor.dispatch({ changes: { from: 0, to: editor.state.doc.length, insert: text } });
  editor.focus();
}
