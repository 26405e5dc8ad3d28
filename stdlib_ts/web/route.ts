// The place in the app, kept in the address: #/RUN/TAB?call=N&line=N&file=NAME&phase=NAME&show=TONE

import { useEffect, useState } from "preact/hooks";

export interface Route { run: string; tab: string; call?: string; line?: string; file?: string; phase?: string; show?: string }

function current(): Route {
  const [path, query] = location.hash.slice(1).split("?");
  const [, run = "", tab = ""] = path.split("/");
  return { ...Object.fromEntries(new URLSearchParams(query)), run: run.replace(/\W/g, ""), tab };
}

export function href({ run, tab, ...rest }: Route): string {
  const query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value !== undefined)).toString();
  return `#/${run}${tab && `/${tab}`}${query && `?${query}`}`;
}

/** The address of the present place, with these changes. */
export const here = (changes: Partial<Route>): string => href({ ...current(), ...changes });
export const toTab = (tab: string, more: Partial<Route> = {}): string => href({ run: current().run, tab, ...more });
export const toCall = (n: number): string => here({ call: String(n) });

export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const follow = () => setRoute(current());
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
