// Which of a run's published images a document means.

import type { Artifact, Page, Version } from "./model.ts";

export interface Shown { artifact: Artifact; version: Version }

export const isImage = (type: string): boolean => /^image\/(png|jpeg|gif|webp|avif|bmp|svg\+xml)$/.test(type);

const asAddress = (path: string): string => path.toWellFormed().split("/").map(encodeURIComponent).join("/");

/** With `.` and `..` resolved, and each character in one spelling. */
function resolved(address: string, base: string): string | undefined {
  const url = URL.canParse(address, `file://${base}`) ? new URL(address, `file://${base}`) : undefined;
  return url?.protocol === "file:" && !url.host ? unescape(url.pathname) : undefined;
}

/** `source` is a path from the document's folder, or else from the workspace, or else an artifact's id. */
export function publishedImage({ run, artifacts }: Page, source: string, shown?: Shown): (Version & { id: string }) | undefined {
  const root = `${asAddress(run.workspace ?? "")}/`;
  const place = (path: string | null | undefined) => (path ? resolved(asAddress(path), root) : undefined);
  const images = artifacts.flatMap(({ id, versions }) => versions.filter(({ contentType }) => isImage(contentType)).map((version) => ({ ...version, id })));
  const own = shown?.version.path && new URL(asAddress(shown.version.path), `file://${root}`).pathname;
  const paths = [own && resolved(source, own), resolved(source, root), resolved(source.replace(/^\/(?!\/)/, ""), root)];
  const meant = [...paths.map((path) => images.filter((image) => path && place(image.path) === path)), images.filter(({ id }) => id === source)];
  const versions = meant.find((found) => found.length)?.sort((a, b) => a.time - b.time);
  return versions && (shown ? contemporary(versions, shown) : versions.at(-1));
}

/**
 * A script publishes a picture just before the text that shows it, or just after. Its first and last rounds tell which,
 * and where they disagree, the nearer in time is taken.
 */
function contemporary<T extends Version>(images: T[], { artifact: { versions }, version }: Shown): T {
  const latest = (until: number) => images.findLast(({ time }) => time <= until) ?? images[0];
  const [before, after] = [latest(version.time), latest(versions[version.version]?.time ?? Infinity)];
  const [first, last] = [0, -1].map((end) => (images.at(end) as T).time <= (versions.at(end) as Version).time);
  return (first === last ? first : version.time - before.time <= after.time - version.time) ? before : after;
}
