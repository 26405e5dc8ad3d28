// The frame around every page: the top bar, the theme, and the keys that work everywhere.

import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { ThemeContext } from "./chart.tsx";
import { useRoute } from "./route.ts";
import { RunPage } from "./run.tsx";
import { RunList } from "./runs.tsx";
import { exported } from "./source.ts";
import { Contained } from "./widgets.tsx";

/** The system's theme, until the reader picks the other. */
function useTheme(): [string, () => void] {
  const [system] = useState(() => matchMedia("(prefers-color-scheme: dark)"));
  const [dark, setDark] = useState(system.matches);
  const theme = dark ? "dark" : "light";
  useLayoutEffect(() => void (system.onchange = () => setDark(system.matches)), []);
  useLayoutEffect(() => void (document.documentElement.dataset.theme = theme), [theme]);
  return [theme, () => setDark(!dark)];
}

function shortcut(event: KeyboardEvent): void {
  if (event.ctrlKey || event.metaKey || event.altKey || (event.target as Element).closest("input, textarea, select, dialog")) return;
  const search = event.key === "/" && document.querySelector<HTMLElement>("input[type=search]");
  if (search) {
    event.preventDefault();
    search.focus();
  } else if (/^[1-9]$/.test(event.key)) {
    const tab = document.querySelectorAll<HTMLElement>(".tabs nav a")[Number(event.key) - 1];
    tab?.focus();
    tab?.click();
  }
}

export function App() {
  const route = useRoute();
  const [theme, toggle] = useTheme();
  useLayoutEffect(() => addEventListener("keydown", shortcut), []);
  useEffect(() => void scrollTo(0, 0), [route.run]);
  const brand = <><svg viewBox="0 0 24 24" aria-hidden="true"><path d="M2 18 7 6l5 12 5-12 5 12" /></svg>fanfold</>;
  return (
    <ThemeContext.Provider value={theme}>
      <header class="top-bar">
        {exported ? <span class="brand">{brand}</span> : <a class="brand" href="#/">{brand}</a>}
        {exported ? <span class="note">Exported run</span> : route.run && <a class="note" href="#/">All runs</a>}
        <button onClick={toggle} aria-label={`Use the ${theme === "dark" ? "light" : "dark"} theme`}>
          <svg viewBox="0 0 16 16" aria-hidden="true"><circle cx="8" cy="8" r="6.25" /><path d="M8 2a6 6 0 0 1 0 12z" /></svg>
        </button>
      </header>
      <main><Contained key={route.run}>{exported || route.run ? <RunPage route={route} /> : <RunList />}</Contained></main>
    </ThemeContext.Provider>
  );
}
