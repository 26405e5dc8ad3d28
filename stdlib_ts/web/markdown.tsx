// Markdown, built from the parser's tokens with a fixed set of elements. Raw HTML stays text, and nothing is fetched.

import MarkdownIt, { type Token } from "markdown-it";
import { type ComponentChildren, createContext, h } from "preact";
import { useContext, useMemo } from "preact/hooks";
import { Code } from "./code.tsx";
import { isImage, publishedImage, type Shown } from "./images.ts";
import { useLoaded, visible } from "./source.ts";
import { usePage } from "./widgets.tsx";

const parser = new MarkdownIt({ html: false, linkify: true });
const MOST_CHARACTERS = 300_000;
const TAGS = new Set("p h1 h2 h3 h4 h5 h6 blockquote ul ol li table thead tbody tr th td strong em s".split(" "));

/** In an image element, and at a data: address, an SVG has no scripts, no network and no origin. */
export const Picture = ({ type, base64, alt }: { type: string; base64: string; alt: string }) =>
  isImage(type) ? <img src={`data:${type};base64,${base64}`} alt={alt} /> : null;

const Link = ({ to, children }: { to: string; children: ComponentChildren }) =>
  /^(https?:\/\/|mailto:)/i.test(to) ? <a href={to} title={to} target="_blank" rel="noopener noreferrer">{children}</a> : <span>{children} <span class="note">({visible(parser.normalizeLinkText(to)).slice(0, 200)})</span></span>;

function Published({ path, type, alt }: { path: string; type: string; alt: string }) {
  const { value } = useLoaded<{ base64: string }>(path);
  return value ? <Picture type={type} base64={value.base64} alt={alt} /> : <>{alt}</>;
}

/** The document that is being shown, if the text is one. */
export const DocumentContext = createContext<Shown | undefined>(undefined);

/** An image is shown if the text holds it, or if the run has published it. */
function Image({ source, alt }: { source: string; alt: string }) {
  const page = usePage();
  const found = publishedImage(page, source, useContext(DocumentContext));
  const inline = /^data:([^;]+);base64,([\w+/=]+)$/.exec(source);
  if (inline) return <Picture type={inline[1]} base64={inline[2]} alt={alt} />;
  if (found) return <span title={`${found.id}, version ${found.version}`}><Published path={`runs/${page.run.runId}/documents/${found.version}-${found.id}`} type={found.contentType} alt={alt} /></span>;
  if (/^([a-z][\w+.-]*:|\/\/)/i.test(source)) return <Link to={source}>[image: {alt || source}]</Link>;
  return <>[image{alt && ` "${alt}"`}: the run has not published {visible(parser.normalizeLinkText(source))} with artifact.file]</>;
}

function leaf(token: Token): ComponentChildren {
  switch (token.type) {
    case "inline": return build(token.children ?? []);
    case "code_inline": return <code>{token.content}</code>;
    case "fence":
    case "code_block": return <Code text={token.content} language={token.info.trim().split(/\s/)[0].toLowerCase()} />;
    case "image": return <Image source={String(token.attrGet("src"))} alt={token.content} />;
    case "softbreak":
    case "hardbreak": return <br />;
    case "hr": return <hr />;
    default: return token.content;
  }
}

function branch(token: Token, children: ComponentChildren[]): ComponentChildren {
  if (token.tag === "a") return <Link to={String(token.attrGet("href"))}>{children}</Link>;
  if (token.hidden || !TAGS.has(token.tag)) return children;
  const align = /^text-align:(center|right)$/.exec(String(token.attrGet("style")))?.[1];
  const element = h(token.tag, { class: align, start: token.attrGet("start") ?? undefined }, children);
  return token.tag === "table" ? <div class="scroll">{element}</div> : element;
}

function build(tokens: Token[]): ComponentChildren[] {
  const open: [Token, ComponentChildren[]][] = [];
  let siblings: ComponentChildren[] = [];
  for (const token of tokens) {
    if (token.nesting === 1) {
      open.push([token, siblings]);
      siblings = [];
    } else if (token.nesting === -1) {
      const [opener, outer] = open.pop() as (typeof open)[number];
      outer.push(branch(opener, siblings));
      siblings = outer;
    } else siblings.push(leaf(token));
  }
  return siblings;
}

export const Markdown = ({ text }: { text: string }) =>
  useMemo(() => (text.length > MOST_CHARACTERS ? <Code text={text} /> : <div class="prose">{build(parser.parse(text, {}))}</div>), [text]);
