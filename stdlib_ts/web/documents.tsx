// A published document and its versions.

import { useMemo, useState } from "preact/hooks";
import { Code } from "./code.tsx";
import { date, size } from "./format.ts";
import { isImage } from "./images.ts";
import { DocumentContext, Markdown, Picture } from "./markdown.tsx";
import type { Artifact, Version } from "./model.ts";
import { download, isBinary, textOf, useLoaded } from "./source.ts";
import { Card, Clamp, Empty, usePage, When } from "./widgets.tsx";

/**
 * The sandbox denies the frame scripts, forms and an origin, and the page's policy denies it the network.
 * Hints such as preconnect escape any policy, so the elements that could carry one are disarmed in the text itself.
 */
function Framed({ html, title }: { html: string; title: string }) {
  const disarmed = html.replace(/<(?=(?:link|meta|base|i?frame|object|embed)[\s/>])/gi, "<wbr data-was-");
  return <iframe sandbox="" srcdoc={`<!doctype html><base target="_blank">${disarmed}`} title={title} referrerpolicy="no-referrer" />;
}

function Content({ version, base64, title }: { version: Version; base64: string; title: string }) {
  return useMemo(() => {
    const type = version.contentType.split(";")[0].trim().toLowerCase();
    if (isImage(type)) return <figure><Picture type={type} base64={base64} alt={title} /></figure>;
    if (isBinary(base64) || type === "application/pdf") return <Empty>This is {size(version.bytes)} of {type}. Download it to open it.</Empty>;
    const text = textOf(base64);
    if (type === "text/html" || type === "application/xhtml+xml") return <Framed html={text} title={title} />;
    const extension = version.path?.split(".").at(-1)?.toLowerCase();
    const markdown = type === "text/markdown" || extension === "md";
    return <Clamp><div class="padded">{markdown ? <Markdown text={text} /> : <Code text={text} language={extension} />}</div></Clamp>;
  }, [base64, version.contentType]);
}

export function DocumentCard({ artifact, kind }: { artifact: Artifact; kind?: string }) {
  const { id, title, description, versions } = artifact;
  const [chosen, setChosen] = useState<number>();
  const version = versions[(chosen ?? versions.length) - 1];
  const loaded = useLoaded<{ base64: string }>(`runs/${usePage().run.runId}/documents/${version.version}-${id}`);
  const choose = (number: number) => setChosen(number === versions.length ? undefined : number);
  const tools = (
    <>
      {versions.length > 1 && (
        <select aria-label="Version" value={version.version} onChange={(event) => choose(Number(event.currentTarget.value))}>
          {versions.map((each) => <option value={each.version} title={date(each.time)}>Version {each.version} of {versions.length}</option>)}
        </select>
      )}
      <button disabled={!loaded.value} onClick={() => loaded.value && download(version.path?.split("/").at(-1) ?? `${id}.md`, loaded.value.base64)}>Download</button>
    </>
  );
  return (
    <Card title={title} note={description || version.path} tools={tools} kind={kind}>
      <DocumentContext.Provider value={{ artifact, version }}>
        <When loaded={loaded}>{({ base64 }) => <Content version={version} base64={base64} title={title} />}</When>
      </DocumentContext.Provider>
    </Card>
  );
}
