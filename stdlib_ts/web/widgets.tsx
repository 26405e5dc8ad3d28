// The small parts that every view is made of.

import { type ComponentChildren, createContext } from "preact";
import { useContext, useErrorBoundary, useLayoutEffect, useRef, useState } from "preact/hooks";
import { count } from "./format.ts";
import type { Page } from "./model.ts";
import type { Loaded } from "./source.ts";

export const PageContext = createContext<Page>(undefined as never);
export const usePage = (): Page => useContext(PageContext);

type Parent = { children?: ComponentChildren };

export const Pill = ({ tone, children }: Parent & { tone: string }) => <span class={`pill ${tone}`}><i class="dot" />{children ?? tone}</span>;
export const Empty = ({ children }: Parent) => <p class="empty">{children}</p>;

/** Backticks in fanfold's own messages mark a command. */
export const Advice = ({ text }: { text: string }) => <>{text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? <code>{part}</code> : part))}</>;
export const Alert = ({ text }: { text?: string }) => (text ? <p class="banner failed" role="alert"><Advice text={text} /></p> : null);

/** Why the page is not up to date. It stays in sight, and moves nothing. */
export const Outage = ({ text }: { text?: string }) => (text ? <div class="outage"><Alert text={text} /></div> : null);

/** Data that cannot be drawn costs its own part of the page, and no more. */
export function Contained({ children }: Parent) {
  const [error] = useErrorBoundary();
  return error ? <Alert text={`This part cannot be shown: ${error}`} /> : <>{children}</>;
}

export function Card({ title, note, tools, kind = "", children }: Parent & { title: string; note?: ComponentChildren; tools?: ComponentChildren; kind?: string }) {
  return (
    <section class={`card ${kind}`} aria-label={title}>
      <header>
        <h2>{title}</h2>
        <span class="note">{note}</span>
        {tools && <div class="tools">{tools}</div>}
      </header>
      <Contained>{children}</Contained>
    </section>
  );
}

export function When<T>({ loaded, children }: { loaded: Loaded<T>; children: (value: T) => ComponentChildren }) {
  if (loaded.value !== undefined) return <>{children(loaded.value)}</>;
  return loaded.problem ? <Alert text={loaded.problem} /> : <p class="empty late">Loading…</p>;
}

/** One page of a long list, and the buttons that turn it. A new `key` goes back to the first. */
export function usePaged<T>(items: readonly T[], length: number, key = "", opening = 0): [T[], ComponentChildren, number] {
  const [turned, setTurned] = useState<{ key: string; page: number }>();
  const last = Math.max(0, Math.ceil(items.length / length) - 1);
  const page = Math.min(last, turned?.key === key ? turned.page : Math.floor(opening / length));
  const start = page * length;
  const button = (label: string, sign: string, to: number) => (
    <button aria-label={label} aria-disabled={to === page} onClick={() => setTurned({ key, page: to })}>{sign}</button>
  );
  const pager = last > 0 && (
    <div class="pager">
      <span>{count(start + 1)}–{count(Math.min(items.length, start + length))} of {count(items.length)}</span>
      {button("First page", "«", 0)}
      {button("Previous page", "‹", Math.max(0, page - 1))}
      {button("Next page", "›", Math.min(last, page + 1))}
      {button("Last page", "»", last)}
    </div>
  );
  return [items.slice(start, start + length), pager, start];
}

/** The first of a list, and a button that shows more. */
export function useFirst<T>(items: readonly T[], length: number): [T[], ComponentChildren] {
  const [shown, setShown] = useState(length);
  const rest = items.length - shown;
  return [items.slice(0, shown), rest > 0 && <button class="more" onClick={() => setShown(shown * 4)}>Show more ({count(rest)} left)</button>];
}

/** A ref to give to an element, and that element's size. */
export function useSize() {
  const element = useRef<HTMLDivElement>(null);
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setSize(entry.contentRect));
    observer.observe(element.current as Element);
    return () => observer.disconnect();
  }, []);
  return [element, size] as const;
}

/** Keeps something tall from pushing the rest of the page away. */
export function Clamp({ children }: Parent) {
  const [content, { height }] = useSize();
  const [open, setOpen] = useState(false);
  const tall = height > 520;
  return (
    <>
      <div class={tall && !open ? "clamped" : ""}><div ref={content}>{children}</div></div>
      {tall && <button class="more wide" aria-expanded={open} onClick={() => setOpen(!open)}>{open ? "Show less" : "Show all"}</button>}
    </>
  );
}

/** A section whose content is made only once it is open. */
export function Fold({ summary, open = false, kind = "", children }: Parent & { summary: ComponentChildren; open?: boolean; kind?: string }) {
  const [chosen, setChosen] = useState<boolean>();
  const shown = chosen ?? open;
  return (
    <details class={`fold ${kind}`} open={shown}>
      <summary onClick={(event) => (event.preventDefault(), setChosen(!shown))}>{summary}</summary>
      {shown && <div class="folded">{children}</div>}
    </details>
  );
}
