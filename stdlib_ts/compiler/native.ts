// Checks and lowers a script in fanfold's own dialect, with the files that it imports.

import * as ts from "typescript/ast";
import { findEquipment } from "./equipment.ts";
import { isSite, lower, stamps, type Edit } from "./lowering.ts";
import { inOneLine, joined, parted, unlinked, type File, type Import } from "./modules.ts";
import { checkNames } from "./names.ts";
import { findFunctions, findNeeds, outline, startsAgent } from "./needs.ts";
import { findHoles, findWorkflows } from "./nesting.ts";
import { findChoices } from "./personas.ts";
import { checkArtifacts, checkCallbacks, checkDirectCalls, checkIntl, checkOnce, checkSnippet } from "./rules.ts";
import { Schemas } from "./schemas.ts";
import { Script, Source, type Problem } from "./script.ts";
import { FUNCTIONS, type Opened, type Session } from "./session.ts";
import { bodyOf, survey } from "./structure.ts";
import { passOn } from "./typescript-errors.ts";
import { Catalogue, findUses } from "./uses.ts";
import { findLinks } from "./worktree-options.ts";

export interface Request {
  /** The script comes last, with its header, shebang and fence blanked out. */
  files: File[];
  /** The type of `args`, if the header declares one. */
  argsType: string | null;
  snippet: boolean;
  /** The embedder's functions: their names, and their declarations. */
  functions: string[];
  declarations: string;
  /** As `uses` names them. */
  servers: string[];
}

/** With `imports`, the host is to find those files and ask again. */
export interface Reply { diagnostics: Problem[]; program?: object; imports?: Import[] }

const ASKS = new Set(["Agent.ask", "verify.loop"]);

export class Native {
  private readonly catalogue: Catalogue;

  constructor(private readonly session: Session) {
    this.catalogue = new Catalogue(session.declarations);
  }

  compile(request: Request): Reply {
    const imports = request.snippet ? [] : request.files.flatMap((file) => unlinked(this.session, file));
    if (imports.length) return { diagnostics: [], imports };
    // As a statement, `{ a: 1 }` is a block; as a whole snippet, it is meant as a value.
    const asValue = request.snippet && /^\s*\{/.test(request.files[0].body) ? this.attempt(request, "return [") : undefined;
    return asValue ?? this.attempt(request, "")!;
  }

  private attempt(request: Request, lead: string): Reply | undefined {
    const [modules, own] = [request.files.slice(0, -1), request.files.at(-1)!];
    let { body, echo } = request.snippet ? { body: own.body, echo: "" } : parted(this.session, own.body);
    if (lead) body = `${body.trimEnd().replace(/;$/, "")}\n][0]`;
    const prefix = `${request.argsType ? `declare const args: ${request.argsType}; ` : ""}async function __ffScript() {${lead}`;
    const text = `${prefix}${body}\n}`;
    const texts = { [FUNCTIONS]: request.declarations, ...Object.fromEntries(modules.map((file) => [file.path, file.body])), [own.path]: text + echo };
    return this.session.open(texts, (opened) => {
      if (lead && opened.syntaxErrors(own.path).length) return undefined;
      const main = new Source("", own.path, body, prefix.length, echo ? text.length : Infinity);
      const script = new Script([...modules.map((file) => new Source(file.name, file.path, file.body)), main], opened.checker);
      const program = this.check(script, opened, request, `async function __ffScript(__ff) {${lead}`, `}${echo}`);
      return { diagnostics: script.problems, program };
    });
  }

  private check(script: Script, opened: Opened, request: Request, opening: string, closing: string): object | undefined {
    const { checker, sources } = script;
    const main = sources.at(-1)!;
    const body = bodyOf(script, opened.file(main.path));
    if (!body) return;
    const roots = sources.map((source) => (source === main ? body : opened.file(source.path)));
    const tree = survey(script, roots, new Set([...this.catalogue.words, ...request.functions]));
    if (!script.failed) for (const source of sources) passOn(script, source, opened.syntaxErrors(source.path));
    if (script.failed) return;
    for (const source of sources) passOn(script, source, opened.typeErrors(source.path));

    const uses = findUses(checker, this.catalogue, tree);
    const agents = uses.calls.filter(startsAgent);
    if (request.snippet) checkSnippet(script, uses);
    else {
      checkNames(script, agents);
      checkArtifacts(script, uses);
      checkOnce(script, uses);
    }
    checkDirectCalls(script, uses);
    checkCallbacks(script, tree.calls);
    checkIntl(script, tree.mentions);
    const needs = { ...findNeeds(script, uses), uses: findEquipment(script, roots, uses.calls, [...request.functions, ...request.servers]) };
    const workflows = findWorkflows(script, uses.calls);
    const schemas = new Schemas(script);
    const calls = uses.calls.filter(isSite);
    const sites = calls.map((call) => {
      const { line, column, file } = script.position(call.anchor);
      return [line, column, schemas.indexOf(call), ...(file ? [file] : [])] as const;
    });
    if (script.failed) return;

    const statements = body.statements.filter((statement) => !ts.isEmptyStatement(statement));
    const wrapping: Edit[] = [[main.shift, opening]];
    if (request.snippet && statements.length === 1 && ts.isExpressionStatement(statements[0])) wrapping.push([statements[0].getStart(), "return "]);
    const lowered = sources.map((source) => {
      const carried = calls.flatMap(({ name, node }, site): Edit[] => {
        const index = name === "schemaOf" && script.sourceOf(node) === source ? sites[site][2] : null;
        return index === null ? [] : [[node.end - 1, `${inOneLine(JSON.stringify(schemas.all[index]))}, `]];
      });
      const edits = [...(source === main ? wrapping : []), ...carried, ...stamps(script, source, calls, true)];
      return lower(this.session, source, edits, source === main ? closing : "");
    });
    return {
      ...joined(request.files, lowered),
      sites,
      schemas: schemas.all,
      needs,
      phases: outline(checker, uses.calls.filter((call) => call.name === "phase")),
      agents: outline(checker, agents),
      asks: calls.flatMap(({ name }, site) => (ASKS.has(name) ? [site] : [])),
      holes: findHoles(script, calls),
      functions: findFunctions(uses, request.functions),
      links: findLinks(checker, uses),
      workflows,
      ...findChoices(checker, roots, uses.calls),
    };
  }
}
